package local

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"
)

const loopback = "127.0.0.1"

// Port says where the server listens.
type Port struct {
	// Number is the port to take. With 0 any free one will do.
	Number int
	// OrElse allows another port if Number is taken.
	OrElse bool
}

// Server is a NATS server with JetStream inside this process. It has no
// logins, so it listens on loopback only.
type Server struct{ nats *server.Server }

var errNoListener = errors.New("cannot be opened")

// StartServer starts a server on the folder's files. The caller closes it before the folder.
func (d *Dir) StartServer(port Port, log zerolog.Logger) (*Server, error) {
	lastPortFile := filepath.Join(d.Path, "nats.port")
	candidates := []int{port.Number}
	if port.OrElse {
		// The port of last time lets subscribers reconnect after a restart.
		text, _ := os.ReadFile(lastPortFile)
		last, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		candidates = slices.Compact(append(candidates, last, 0))
	}
	var err error
	for _, number := range candidates {
		var started *server.Server
		if started, err = d.startOn(number, log); errors.Is(err, errNoListener) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("the embedded NATS server cannot start on %s: %w; check that folder's permissions and free space, or give another --data-dir", d.Path, err)
		}
		if err := os.WriteFile(lastPortFile, fmt.Appendln(nil, started.Addr().(*net.TCPAddr).Port), 0o600); err != nil {
			log.Warn().Err(err).Msg("the next start may take another NATS port")
		}
		return &Server{nats: started}, nil
	}
	return nil, fmt.Errorf("%w; stop what listens there, or give --nats-port another port, or 0 for any", err)
}

func (d *Dir) startOn(port int, log zerolog.Logger) (*server.Server, error) {
	// The server would find out only after it has read all its streams.
	probe, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("port %d %w: %w", port, errNoListener, errors.Unwrap(err))
	}
	probe.Close()
	if port == 0 {
		port = server.RANDOM_PORT
	}
	started, err := server.NewServer(&server.Options{
		ServerName: "decklog", Host: loopback, Port: port, NoSigs: true,
		JetStream: true, StoreDir: d.Path,
	})
	if err != nil {
		return nil, err
	}
	logger := serverLogger{log: log.With().Str("component", "nats").Logger(), fatal: make(chan error, 1)}
	started.SetLogger(logger, false, false)
	started.Start()
	select {
	case err = <-logger.fatal:
		// Another process can take the port after the probe. The server tells only by its wording.
		if strings.HasPrefix(err.Error(), "Error listening") {
			err = fmt.Errorf("port %d %w: %w", port, errNoListener, err)
		}
	default:
		if started.ReadyForConnections(time.Minute) {
			return started, nil
		}
		err = errors.New("it did not become ready")
	}
	started.Shutdown()
	return nil, err
}

// URL returns the address for clients.
func (s *Server) URL() string { return s.nats.ClientURL() }

// Close stops the server once its files are written.
func (s *Server) Close() {
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}

// serverLogger passes the server's log on, and turns what would end the process into an error.
type serverLogger struct {
	log   zerolog.Logger
	fatal chan error
}

func (l serverLogger) Tracef(string, ...any)              {}
func (l serverLogger) Debugf(string, ...any)              {}
func (l serverLogger) Noticef(format string, args ...any) { l.log.Debug().Msgf(format, args...) }
func (l serverLogger) Warnf(format string, args ...any)   { l.log.Warn().Msgf(format, args...) }
func (l serverLogger) Errorf(format string, args ...any)  { l.log.Error().Msgf(format, args...) }

func (l serverLogger) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}
