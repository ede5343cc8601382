package natsconn_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	"github.com/rs/zerolog"

	"github.com/decklog/decklog/internal/core/natsconn"
	"github.com/decklog/decklog/internal/test/testenv"
)

func save(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

type nkey struct {
	nkeys.KeyPair
	public, seed string
}

func newNKey(t *testing.T, prefix nkeys.PrefixByte) nkey {
	t.Helper()
	pair, err := nkeys.CreatePair(prefix)
	testenv.Must(t, err)
	public, err := pair.PublicKey()
	testenv.Must(t, err)
	seed, err := pair.Seed()
	testenv.Must(t, err)
	return nkey{pair, public, string(seed)}
}

func sign(t *testing.T, claims jwt.Claims, signer nkey) string {
	t.Helper()
	token, err := claims.Encode(signer)
	testenv.Must(t, err)
	return token
}

// accepted checks a login both as a command and as a service.
func accepted(t *testing.T, options natsconn.Options) {
	t.Helper()
	conn, err := natsconn.Dial(options)
	testenv.Must(t, err)
	conn.Close()
	conn, err = natsconn.Keep(options, zerolog.Nop())
	testenv.Must(t, err)
	defer conn.Close()
	testenv.Eventually(t, conn.Flush)
}

func refused(t *testing.T, options natsconn.Options, remedy string, secrets ...string) {
	t.Helper()
	conn, err := natsconn.Dial(options)
	if err == nil {
		conn.Close()
		t.Fatalf("%+v was accepted", options)
	}
	explains(t, err.Error(), remedy, secrets...)
}

func explains(t *testing.T, text, remedy string, secrets ...string) {
	t.Helper()
	if !strings.Contains(text, remedy) {
		t.Errorf("no %q in: %s", remedy, text)
	}
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%q shows in: %s", secret, text)
		}
	}
}

func TestPassword(t *testing.T) {
	t.Parallel()
	server := testenv.NewNATS(t, `authorization {user: ann, password: "p@ss,w/rd"}`)
	accepted(t, natsconn.Options{URL: server.Address, User: "ann", Password: "p@ss,w/rd"})
	accepted(t, natsconn.Options{URL: "nats://ann:p%40ss%2Cw%2Frd@" + server.Address + ", "})
	refused(t, natsconn.Options{URL: server.URL, User: "ann", Password: "hunter2"}, "--nats-user", "hunter2")
	refused(t, natsconn.Options{URL: "nats://ann:hunter2@" + server.Address}, "refused the login", "hunter2")
	refused(t, natsconn.Options{URL: server.URL, Password: "hunter2"}, "no user", "hunter2")
}

func TestPasswordInURLNeverShows(t *testing.T) {
	t.Parallel()
	down, alsoDown := testenv.FreeAddress(), testenv.FreeAddress()
	for _, start := range []string{"nats://ann:", "ann:", "nats://", "nats://ann:hunter@" + alsoDown + ",nats://ann:"} {
		for _, middle := range []string{"", "@", "/", "?", "#", "%", "%zz", " ", ":", "://", "[", "\n", "\x00"} {
			options := natsconn.Options{URL: start + "hunter" + middle + "sesame@" + down}
			if strings.Contains(options.Address(), "hunter") {
				// Not dialled, since a part of the password would be taken for a host.
				t.Errorf("the address of %q is %s", options.URL, options.Address())
				continue
			}
			refused(t, options, "--nats-url", "hunter", "sesame")
		}
	}
	// The password's first half passes for a port, and its second for a token.
	refused(t, natsconn.Options{URL: "nats://" + alsoDown + ",sesame@" + down}, "percent-encode", alsoDown, "sesame")
}

func TestNKey(t *testing.T) {
	t.Parallel()
	user, stranger := newNKey(t, nkeys.PrefixByteUser), newNKey(t, nkeys.PrefixByteUser)
	server := testenv.NewNATS(t, fmt.Sprintf("authorization {users: [{nkey: %s}]}", user.public))
	accepted(t, natsconn.Options{URL: server.URL, NKeyFile: save(t, "# for decklog\r\n"+user.seed+" \r\n")})
	refused(t, natsconn.Options{URL: server.URL, NKeyFile: save(t, stranger.seed)}, "refused the login", stranger.seed)
	refused(t, natsconn.Options{URL: server.URL, NKeyFile: save(t, user.seed[:40])}, "no NKey user seed", user.seed[:40])
	refused(t, natsconn.Options{URL: server.URL, NKeyFile: user.seed}, "save it to a file", user.seed)
	refused(t, natsconn.Options{URL: server.URL, CredsFile: save(t, user.seed)}, "--nats-nkey", user.seed)
}

func TestCredentialsFile(t *testing.T) {
	t.Parallel()
	operator := newNKey(t, nkeys.PrefixByteOperator)
	system, account := newNKey(t, nkeys.PrefixByteAccount), newNKey(t, nkeys.PrefixByteAccount)
	server := testenv.NewNATS(t, fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {%[2]s: %q, %s: %q}",
		sign(t, jwt.NewOperatorClaims(operator.public), operator),
		system.public, sign(t, jwt.NewAccountClaims(system.public), operator),
		account.public, sign(t, jwt.NewAccountClaims(account.public), operator)))
	user := newNKey(t, nkeys.PrefixByteUser)
	issuedBy := func(issuer nkey) string {
		content, err := jwt.FormatUserConfig(sign(t, jwt.NewUserClaims(user.public), issuer), []byte(user.seed))
		testenv.Must(t, err)
		return string(content)
	}
	accepted(t, natsconn.Options{URL: server.URL, CredsFile: save(t, issuedBy(account))})
	accepted(t, natsconn.Options{URL: server.URL, CredsFile: save(t, "\ufeff"+strings.ReplaceAll(issuedBy(account), "\n", "\r\n"))})
	refused(t, natsconn.Options{URL: server.URL, CredsFile: save(t, issuedBy(newNKey(t, nkeys.PrefixByteAccount)))}, "refused the login", user.seed)
	refused(t, natsconn.Options{URL: server.URL, CredsFile: issuedBy(account)}, "save it to a file", user.seed)
	refused(t, natsconn.Options{URL: server.URL, CredsFile: filepath.Join(t.TempDir(), "absent")}, "--nats-creds cannot be read")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	own, client := testenv.NewKeyPair(t), testenv.NewKeyPair(t)
	server := testenv.NewNATS(t, fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %q, verify: true, timeout: 60}", own.Cert, own.Key, client.Cert))
	accepted(t, natsconn.Options{URL: server.URL, CAFile: own.Cert, CertFile: client.Cert, KeyFile: client.Key})
	refused(t, natsconn.Options{URL: server.URL, CertFile: client.Cert, KeyFile: client.Key}, "give its CA")
	refused(t, natsconn.Options{URL: server.URL, CAFile: own.Cert}, "--nats-tlscert")
	refused(t, natsconn.Options{URL: server.URL, CAFile: own.Cert, CertFile: own.Cert, KeyFile: own.Key}, "--nats-tlscert")
	refused(t, natsconn.Options{URL: server.URL, CAFile: own.Cert, CertFile: client.Cert}, "needs both")
	refused(t, natsconn.Options{URL: server.URL, CAFile: own.Cert, CertFile: client.Cert, KeyFile: own.Key}, "--nats-tlskey")
	refused(t, natsconn.Options{URL: server.URL, CAFile: own.Key}, "no PEM certificate")
}

func TestTLSNeverFallsBackToPlainText(t *testing.T) {
	t.Parallel()
	server := testenv.NewNATS(t)
	refused(t, natsconn.Options{URL: "tls://" + server.Address}, "TLS with NATS")
	refused(t, natsconn.Options{URL: server.URL, CAFile: testenv.NewKeyPair(t).Cert}, "TLS with NATS")
}

func TestServiceOutlastsOutageAndRefusal(t *testing.T) {
	t.Parallel()
	server := testenv.NewNATS(t, `authorization {user: ann, password: sesame}`)
	server.Stop()
	logPath := save(t, "")
	logFile, err := os.OpenFile(logPath, os.O_WRONLY, 0)
	testenv.Must(t, err)
	defer logFile.Close()
	keep := func(password string) func() error {
		conn, err := natsconn.Keep(natsconn.Options{URL: "nats://ann:" + password + "@" + server.Address}, zerolog.New(logFile))
		testenv.Must(t, err)
		t.Cleanup(conn.Close)
		return conn.Flush
	}
	logged := func(text string) (log string) {
		testenv.Eventually(t, func() error {
			content, err := os.ReadFile(logPath)
			if log = string(content); err == nil && !strings.Contains(log, text) {
				err = fmt.Errorf("no %q in: %s", text, log)
			}
			return err
		})
		return log
	}
	flush := keep("sesame")
	keep("hunter2")
	logged("cannot reach NATS")
	server.Start(t)
	testenv.Eventually(t, flush)
	logged("connected to NATS")
	explains(t, logged("refused the login"), server.Address, "sesame", "hunter2")
}
