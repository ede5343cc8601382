package keys

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	privateBlock = "PRIVATE KEY"
	publicBlock  = "PUBLIC KEY"
	maxFileSize  = 1 << 20
)

var errNotEd25519 = errors.New("it is not an Ed25519 key")

// PrivatePEM returns the key as PKCS #8 PEM.
func (k *Key) PrivatePEM() []byte {
	// Marshalling fails only for unknown key types.
	der, _ := x509.MarshalPKCS8PrivateKey(k.private)
	return pem.EncodeToMemory(&pem.Block{Type: privateBlock, Bytes: der})
}

// PublicPEM returns a public key as PKIX PEM.
func PublicPEM(public ed25519.PublicKey) []byte {
	der, _ := x509.MarshalPKIXPublicKey(public)
	return pem.EncodeToMemory(&pem.Block{Type: publicBlock, Bytes: der})
}

// Save writes the key to path, for its owner only, and its public half to path.pub. It overwrites nothing.
func (k *Key) Save(path string) error {
	if err := writeNew(path, k.PrivatePEM(), 0o600); err != nil {
		return err
	}
	if err := writeNew(path+".pub", PublicPEM(k.Public()), 0o644); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func writeNew(path string, content []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists, and old seals may need it: choose another file name", path)
	}
	if err != nil {
		return fmt.Errorf("write the key: %w", err)
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(fmt.Errorf("write %s: %w", path, err), os.Remove(path))
	}
	return nil
}

// Load reads a private key file.
func Load(path string) (*Key, error) {
	blocks, err := readBlocks(path, privateBlock)
	var key *Key
	if err == nil {
		key, err = parsePrivate(blocks[0])
	}
	if err != nil {
		return nil, fmt.Errorf("key file %s: %w; give the FILE that `decklog keygen -f FILE` wrote", path, err)
	}
	return key, nil
}

// LoadPublic reads a file of one or more public keys.
func LoadPublic(path string) ([]ed25519.PublicKey, error) {
	fail := func(err error) ([]ed25519.PublicKey, error) {
		return nil, fmt.Errorf("public key file %s: %w; give the FILE.pub that `decklog keygen -f FILE` wrote", path, err)
	}
	blocks, err := readBlocks(path, publicBlock)
	if err != nil {
		return fail(err)
	}
	var found []ed25519.PublicKey
	for _, der := range blocks {
		parsed, err := x509.ParsePKIXPublicKey(der)
		public, ok := parsed.(ed25519.PublicKey)
		if err != nil || !ok {
			return fail(errNotEd25519)
		}
		found = append(found, public)
	}
	return found, nil
}

// readBlocks returns at least one PEM block of the wanted type. It forgives
// what editors and copying do to a file: byte order marks, line ends, indentation.
func readBlocks(path, wanted string) ([][]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	content, err := io.ReadAll(io.LimitReader(decoded, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxFileSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	var tidy []byte
	for line := range bytes.FieldsFuncSeq(content, func(r rune) bool { return r == '\r' || r == '\n' }) {
		tidy = append(append(tidy, bytes.TrimSpace(line)...), '\n')
	}
	var blocks [][]byte
	for block, rest := pem.Decode(tidy); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == wanted {
			blocks = append(blocks, block.Bytes)
		}
	}
	if len(blocks) == 0 {
		return nil, fmt.Errorf("it holds no PEM block of type %s", wanted)
	}
	return blocks, nil
}
