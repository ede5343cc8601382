// Package credentials makes an installation's key, passwords and serving
// certificate inside the cluster, so that its manifests need to hold none.
// It only ever adds what is absent, and keeps copies of logins current.
package credentials

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/decklog/decklog/internal/core/keys"
)

const (
	// KeyEntry is the Secret key of the private key. Its public half has ".pub" added.
	KeyEntry = "decklog.key"
	// label marks a Secret to which entries may be added.
	label = "decklog.io/credentials"
)

// Entries are a Secret's data.
type Entries = map[string][]byte

// Maker returns the entries that a Secret lacks, given those that it has.
type Maker func(present Entries) (Entries, error)

// Key makes the key that digests Secret values and signs seals.
func Key(present Entries) (Entries, error) {
	if len(present[KeyEntry]) > 0 {
		return nil, nil
	}
	if len(present[KeyEntry+".pub"]) > 0 {
		return nil, fmt.Errorf("it has a public key but no %s: restore that entry, or save %[1]s.pub for the old seals and remove it", KeyEntry)
	}
	key := keys.Generate()
	return Entries{KeyEntry: key.PrivatePEM(), KeyEntry + ".pub": keys.PublicPEM(key.Public())}, nil
}

// Password makes a password that needs no escaping in a URL.
func Password(name string) Maker {
	return func(present Entries) (Entries, error) {
		if len(present[name]) > 0 {
			return nil, nil
		}
		return Entries{name: []byte(rand.Text())}, nil
	}
}

// Login keeps a copy of one user's password, so that a Role can grant it alone. It is
// the only maker that replaces a value, and it does so only in a Secret that has nothing else.
func Login(user string, password []byte) Maker {
	return func(present Entries) (Entries, error) {
		wanted := Entries{corev1.BasicAuthUsernameKey: []byte(user), corev1.BasicAuthPasswordKey: password}
		switch {
		case len(password) == 0:
			return nil, fmt.Errorf("there is no password for %s to copy into it; add --passwords %[1]s", user)
		case maps.EqualFunc(present, wanted, bytes.Equal):
			return nil, nil
		case len(present) > 0 && (len(present) > len(wanted) || string(present[corev1.BasicAuthUsernameKey]) != user):
			return nil, fmt.Errorf("it holds something other than the login %s; name another Secret", user)
		}
		return wanted, nil
	}
}

// Outcome is a Secret after [Ensure].
type Outcome struct {
	Entries Entries
	// Added names the new entries, in order.
	Added []string
}

// Ensure creates a Secret or adds the entries that it lacks. Callers that race agree on one value.
func Ensure(ctx context.Context, client dynamic.Interface, namespace, name string, makers ...Maker) (Outcome, error) {
	secrets := client.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(namespace)
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	var outcome Outcome
	err := retry.OnError(retry.DefaultRetry, lostRace, func() error {
		secret, err := readOrNew(ctx, secrets, name)
		if err != nil {
			return err
		}
		if outcome, err = complete(secret.Data, makers); err != nil || len(outcome.Added) == 0 {
			return err
		}
		if secret.Labels[label] != "true" {
			return fmt.Errorf("it lacks %s, and decklog did not make it: add what it lacks, or label it %s=true to have that done",
				strings.Join(outcome.Added, ", "), label)
		}
		secret.Data = outcome.Entries
		return write(ctx, secrets, secret)
	})
	if err != nil {
		return Outcome{}, fmt.Errorf("secret %s/%s was left as it is: %w", namespace, name, err)
	}
	return outcome, nil
}

func complete(present Entries, makers []Maker) (Outcome, error) {
	outcome := Outcome{Entries: Entries{}}
	maps.Copy(outcome.Entries, present)
	for _, maker := range makers {
		made, err := maker(outcome.Entries)
		if err != nil {
			return outcome, err
		}
		maps.Copy(outcome.Entries, made)
		outcome.Added = slices.AppendSeq(outcome.Added, maps.Keys(made))
	}
	slices.Sort(outcome.Added)
	return outcome, nil
}

// readOrNew gives a new Secret no owner and no label of Helm's or Argo CD's, so that it outlives an uninstall.
func readOrNew(ctx context.Context, secrets dynamic.ResourceInterface, name string) (*corev1.Secret, error) {
	found, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{label: "true"}},
		}, nil
	}
	if err != nil {
		return nil, err
	}
	secret := new(corev1.Secret)
	return secret, runtime.DefaultUnstructuredConverter.FromUnstructured(found.Object, secret)
}

func write(ctx context.Context, secrets dynamic.ResourceInterface, secret *corev1.Secret) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(secret)
	if err != nil {
		return err
	}
	if secret.ResourceVersion == "" {
		_, err = secrets.Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{})
	} else {
		_, err = secrets.Update(ctx, &unstructured.Unstructured{Object: content}, metav1.UpdateOptions{})
	}
	return err
}
