package generator

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"slices"
	"strings"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
)

const (
	// maxCostlyFields bounds the key pairs and hashes of one generator, since all tenants share the replicator's processor.
	maxCostlyFields = 10
	rsaBits         = 3072
	// maxBcryptCost is the highest at which a hash that is already there is checked. Each step doubles the time.
	maxBcryptCost = 12
)

// publicKeyName returns the key under which an sshKey field's public half is stored.
func publicKeyName(f v1alpha1.Field) string {
	if f.Key == corev1.SSHAuthPrivateKey {
		return cmp.Or(f.SSHKey.PublicKey, "ssh-publickey")
	}
	return cmp.Or(f.SSHKey.PublicKey, f.Key+".pub")
}

// newSSHKey returns a private key in OpenSSH's format.
func newSSHKey(kind v1alpha1.SSHKeyType) (_ []byte, err error) {
	var key crypto.PrivateKey
	if kind == v1alpha1.RSA {
		key, err = rsa.GenerateKey(rand.Reader, rsaBits)
	} else {
		_, key, err = ed25519.GenerateKey(nil)
	}
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(block), nil
}

// addSSHKey keeps the private key as a random value is kept, and derives the public one from it each time.
func (c *contents) addSSHKey(f v1alpha1.Field, rotate bool) error {
	if err := c.addKept(f.Key, rotate, f.SSHKey.NeverRotate, func() ([]byte, error) { return newSSHKey(f.SSHKey.Type) }); err != nil {
		return err
	}
	suffixes := []string{""}
	if slices.Contains(c.next.Previous, f.Key+previousSuffix) {
		suffixes = append(suffixes, previousSuffix)
	}
	for _, suffix := range suffixes {
		signer, err := ssh.ParsePrivateKey(c.visible[f.Key+suffix])
		if err != nil {
			return refuse(reasonConflict,
				"key %q of the Secret is not an SSH private key without a passphrase; remove it to have one made", f.Key+suffix)
		}
		c.addDerived(v1alpha1.Field{Key: publicKeyName(f) + suffix}, ssh.MarshalAuthorizedKey(signer.PublicKey()))
	}
	return nil
}

// addHash adds a bcrypt or htpasswd field. Each hashing takes a new salt, so the hash
// that the Secret holds stays for as long as it matches the password.
func (c *contents) addHash(f v1alpha1.Field) error {
	var of, prefix, suffix string
	if f.Bcrypt != nil {
		of = f.Bcrypt.Field
	} else {
		username, err := render(f.Htpasswd.Username, c.visible)
		if err != nil {
			return refuse(reasonInvalid, "htpasswd.username of field %q is not usable: %v", f.Key, err)
		}
		if len(username) == 0 || bytes.ContainsAny(username, ":\r\n") {
			return refuse(reasonInvalid, "htpasswd.username of field %q is empty, or has a colon or a line break; choose another", f.Key)
		}
		of, prefix, suffix = f.Htpasswd.Field, string(username)+":", "\n"
	}
	password, known := c.visible[of]
	switch {
	case !known:
		return refuse(reasonInvalid,
			"field %q hashes a field that does not exist or is a template; name a random, value or secretKeyRef field", f.Key)
	case len(password) == 0 || len(password) > 72:
		return refuse(reasonInvalid,
			"field %q hashes %q, which must have 1 to 72 bytes for bcrypt; shorten it, and rotate if it is random", f.Key, of)
	}

	held := strings.TrimSpace(string(c.held[f.Key]))
	hash := []byte(held[strings.LastIndexByte(held, ':')+1:])
	cost, err := bcrypt.Cost(hash)
	if err != nil || len(hash) != 60 || cost > maxBcryptCost || bcrypt.CompareHashAndPassword(hash, password) != nil {
		if hash, err = bcrypt.GenerateFromPassword(password, bcrypt.DefaultCost); err != nil {
			return err
		}
	}
	c.addDerived(f, []byte(prefix+string(hash)+suffix))
	return nil
}
