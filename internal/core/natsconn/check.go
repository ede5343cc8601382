package natsconn

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"strings"
)

// maxFileSize is far more than any credentials file or CA bundle has.
const maxFileSize = 4 << 20

var (
	errBadURL = errors.New("--nats-url is not a URL: write nats://HOST:PORT, and percent-encode any password in it or use DECKLOG_NATS_PASSWORD")
	// secretText matches what people give in place of a path: an NKey seed, a JWT, or PEM.
	secretText = regexp.MustCompile(`S[A-Z2-7]{57}|^eyJ|-----BEGIN|\n`)
	userSeed   = regexp.MustCompile(`\bSU[A-Z2-7]{56}\b`)
)

// Address returns the URL without its credentials, fit for logs and errors.
func (o Options) Address() string {
	servers, err := o.servers()
	if err != nil {
		return "an invalid URL"
	}
	return strings.Join(servers, ",")
}

// servers returns each server's scheme and host. Its error, unlike the URL parser's, quotes nothing.
func (o Options) servers() ([]string, error) {
	var servers []string
	for address := range strings.SplitSeq(o.URL, ",") {
		if address = strings.TrimSpace(address); address == "" {
			continue
		}
		if !strings.Contains(address, "://") {
			// This is what follows a comma in a password, and the part before it is no server.
			if len(servers) > 0 && strings.Contains(address, "@") {
				return nil, errBadURL
			}
			address = "nats://" + address
		}
		parsed, err := url.Parse(address)
		if err != nil || parsed.Hostname() == "" || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
			return nil, errBadURL
		}
		servers = append(servers, parsed.Scheme+"://"+parsed.Host)
	}
	if len(servers) == 0 {
		return nil, errBadURL
	}
	return servers, nil
}

// check finds the mistakes that no retry would cure.
func (o Options) check() error {
	if _, err := o.servers(); err != nil {
		return err
	}
	if o.Password != "" && o.User == "" {
		return errors.New("a NATS password is set but no user: give --nats-user or set NATS_USER")
	}
	if (o.CertFile == "") != (o.KeyFile == "") {
		return errors.New("a client certificate needs both --nats-tlscert and --nats-tlskey")
	}
	for _, file := range []struct{ flag, path, mark, what string }{
		// nats.go would send a file of another sort to the server whole, as the JWT.
		{"--nats-creds", o.CredsFile, "NATS USER JWT", "user JWT; a bare NKey seed goes to --nats-nkey"},
		{"--nats-nkey", o.NKeyFile, "SU", "NKey user seed"},
		{"--nats-tlsca", o.CAFile, "CERTIFICATE-----", "PEM certificate"},
		{"--nats-tlscert", o.CertFile, "CERTIFICATE-----", "PEM certificate"},
		{"--nats-tlskey", o.KeyFile, "PRIVATE KEY-----", "PEM private key"},
	} {
		if file.path == "" {
			continue
		}
		content, err := readStart(file.path)
		switch {
		case err != nil && secretText.MatchString(file.path):
			return fmt.Errorf("%s was given a file's content: save it to a file, and give the path", file.flag)
		case err != nil:
			return fmt.Errorf("%s cannot be read: %w; give the path of a file", file.flag, err)
		case len(content) > maxFileSize:
			return fmt.Errorf("%s %s is larger than 4 MiB: check the path", file.flag, file.path)
		case !bytes.Contains(content, []byte(file.mark)):
			return fmt.Errorf("%s %s holds no %s", file.flag, file.path, file.what)
		}
	}
	return nil
}

func readStart(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileSize+1))
}
