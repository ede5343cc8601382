// Package logging sets up zerolog, and sends client-go's own logging through it.
package logging

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/klog/v2"
)

// New returns a logger. The format is "text", "json", or "auto" for text on a terminal and JSON elsewhere.
func New(out io.Writer, terminal, colour bool, level, format string) (zerolog.Logger, error) {
	level = strings.ToLower(strings.TrimSpace(level))
	if level == "warning" {
		level = "warn"
	}
	threshold, err := zerolog.ParseLevel(level)
	if err != nil || threshold == zerolog.NoLevel {
		return zerolog.Nop(), fmt.Errorf("unknown log level %q: use debug, info, warn or error", level)
	}
	out = zerolog.SyncWriter(out)
	switch format = strings.ToLower(format); {
	case format == "text", format == "console", format == "auto" && terminal:
		out = zerolog.ConsoleWriter{Out: out, NoColor: !colour, TimeFormat: time.TimeOnly}
	case format != "json" && format != "auto":
		return zerolog.Nop(), fmt.Errorf("unknown log format %q: use text, json or auto", format)
	}
	return zerolog.New(out).Level(threshold).With().Timestamp().Logger(), nil
}

// CaptureKlog routes klog, which is process-wide, to log. Its verbose levels
// stay off whatever the log level is, because they print request bodies.
func CaptureKlog(log zerolog.Logger) {
	log = log.Level(max(log.GetLevel(), zerolog.InfoLevel)).With().Str("component", "client-go").Logger()
	klog.SetSlogLogger(slog.New(zerolog.NewSlogHandler(log)))
}
