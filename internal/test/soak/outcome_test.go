package soak

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// read visits every message of a stream. It shares no code with decklog's readers.
func (s *system) read(ctx context.Context, stream string, visit func(msg jetstream.Msg, sequence uint64) error) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	consumer, err := s.js.OrderedConsumer(ctx, stream, jetstream.OrderedConsumerConfig{InactiveThreshold: 5 * time.Second})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		metadata, err := msg.Metadata()
		if err != nil {
			return err
		}
		if err := visit(msg, metadata.Sequence.Stream); err != nil || metadata.NumPending == 0 {
			return err
		}
	}
}

// gather reads the written kinds' records, their gaps, and their state in the cluster.
func (s *system) gather(ctx context.Context, e *evidence) error {
	e.log, e.cluster = nil, map[subjects.Object]string{}
	for _, namespace := range s.recorded {
		for _, kind := range kinds {
			list, err := s.objects(kind, namespace).List(ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			for _, item := range list.Items {
				e.cluster[subjects.Object{Namespace: namespace, Kind: kind, Name: item.GetName()}] = item.GetResourceVersion()
			}
		}
	}
	return s.read(ctx, log.Stream(), func(msg jetstream.Msg, sequence uint64) error {
		r, err := record.Decode(msg.Subject(), sequence, msg.Headers(), msg.Data())
		if r.Type == record.Gap || r.Address.Section == subjects.Manifests && slices.Contains(kinds, r.Address.Object.Kind) {
			e.log = append(e.log, r)
		}
		return err
	})
}

// readersRebuild checks the state that `decklog get` would show.
func (s *system) readersRebuild(ctx context.Context, cluster map[subjects.Object]string) error {
	reader := history.Log{Source: history.Stream{JetStream: s.js, Cluster: string(log)}}
	entries, err := reader.State(ctx, history.Query{Kinds: kinds}, history.Moment{})
	rebuilt := map[subjects.Object]string{}
	for _, entry := range entries {
		rebuilt[entry.Address.Object] = entry.ResourceVersion
	}
	if err == nil && !maps.Equal(rebuilt, cluster) {
		err = fmt.Errorf("readers rebuild %v, but the cluster has %v", rebuilt, cluster)
	}
	return err
}

func (s *system) copiesEqualSources(ctx context.Context) error {
	for i := range sources {
		source, err := s.plane.Client.CoreV1().Secrets(s.recorded[0]).Get(ctx, sourceName(i), metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, target := range s.targets {
			replica, err := s.plane.Client.CoreV1().Secrets(target).Get(ctx, source.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if string(replica.Data["v"]) != string(source.Data["v"]) {
				return fmt.Errorf("%s/%s differs from its source", target, source.Name)
			}
		}
	}
	return nil
}

// theirsIsUntouched checks the Secret that stands in the way of a copy.
func (s *system) theirsIsUntouched(ctx context.Context) error {
	now, err := s.plane.Client.CoreV1().Secrets(s.theirs.Namespace).Get(ctx, s.theirs.Name, metav1.GetOptions{})
	if err == nil && now.ResourceVersion != s.theirs.ResourceVersion {
		err = fmt.Errorf("%s/%s is someone else's, and was written", now.Namespace, now.Name)
	}
	return err
}

// noValueLeaked searches both streams, and the output of every service that ever ran.
func (s *system) noValueLeaked(ctx context.Context) error {
	search := func(place, text string) error {
		if strings.Contains(text, secretPrefix) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(secretPrefix))) {
			return fmt.Errorf("a Secret value is in %s", place)
		}
		return nil
	}
	var leaks []error
	for _, process := range s.started {
		leaks = append(leaks, search("a service's output", process.Stdout()+process.Stderr()))
	}
	for _, stream := range []string{log.Stream(), subjects.Sync(log).Stream()} {
		leaks = append(leaks, s.read(ctx, stream, func(msg jetstream.Msg, _ uint64) error {
			return search(msg.Subject(), fmt.Sprint(msg.Headers())+string(msg.Data()))
		}))
	}
	return errors.Join(leaks...)
}
