package subjects

// Sources is the section that says where the names of users come from.
const Sources Section = "_source"

// Unnamed stands for the name in [Log.Actor] when a request does not say which
// objects of a kind it touched. Kubernetes allows no object this name.
const Unnamed = "%"

// Source returns the subject on which one source of names reports itself.
func (l Log) Source(name string) string { return l.join(string(Sources), Escape(name)) }
