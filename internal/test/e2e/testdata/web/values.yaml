tag: "1.0"
database: db-1
