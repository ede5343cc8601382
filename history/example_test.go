package history_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/decklog/decklog/history"
)

func ExampleLog_Replay() {
	js, stop := exampleNATS() // In a program: nats.Connect, then jetstream.New.
	defer stop()
	ctx := context.Background()

	audit, err := history.Open(ctx, js, "default")
	if err != nil {
		log.Fatal(err)
	}
	query := history.Query{Namespace: "shop"}
	if query.Kinds, query.Name, err = audit.Resolve(ctx, "shop", "cm/prices"); err != nil {
		log.Fatal(err)
	}
	for entry, err := range audit.Replay(ctx, query) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(entry.Sequence, entry.Type, string(entry.Data))
	}
	// Output:
	// 1 created {"data":{"tea":"2"}}
	// 3 updated {"data":{"tea":"3"}}
}

func ExampleLog_State() {
	js, stop := exampleNATS()
	defer stop()
	ctx := context.Background()

	audit, err := history.Open(ctx, js, "default")
	if err != nil {
		log.Fatal(err)
	}
	at, err := history.ParseMoment("seq:2", time.Now())
	if err != nil {
		log.Fatal(err)
	}
	query := history.Query{Namespace: "shop"}
	warnings, err := audit.CheckState(ctx, query, at)
	if err != nil {
		log.Fatal(err)
	}
	objects, err := audit.State(ctx, query, at)
	if err != nil {
		log.Fatal(err)
	}
	for _, object := range objects {
		fmt.Println(object.Address.Object, string(object.Data))
	}
	for _, warning := range warnings {
		fmt.Println("warning:", warning.Text)
	}
	// Output:
	// shop/configmaps/prices {"data":{"tea":"2"}}
	// shop/configmaps/sale {"data":{"off":"10%"}}
	// warning: the log has no sign of life from a collector
}

func ExampleLog_Follow() {
	js, stop := exampleNATS()
	defer stop()
	ctx := context.Background()

	audit, err := history.Open(ctx, js, "default")
	if err != nil {
		log.Fatal(err)
	}
	for entry, err := range audit.Follow(ctx, history.Query{Namespace: "shop", Since: history.Moment{Sequence: 4}}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(entry.Type, entry.Address.Object.Name)
		break // Otherwise it waits for the next change.
	}
	// Output: deleted sale
}

func ExampleLog_Subscribe() {
	js, stop := exampleNATS()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	audit, err := history.Open(ctx, js, "default")
	if err != nil {
		log.Fatal(err)
	}
	subscription := history.Subscription{Name: "inventory", Query: history.Query{Namespace: "shop"}}
	err = audit.Subscribe(ctx, subscription, func(_ context.Context, entry history.Entry) error {
		fmt.Println(entry.Type, entry.Address.Object.Name, string(entry.Data))
		cancel() // The next call with this name goes on from here.
		return nil
	})
	fmt.Println(err)
	// Output:
	// snapshot prices {"data":{"tea":"3"}}
	// context canceled
}
