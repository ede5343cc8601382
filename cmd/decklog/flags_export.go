package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/evidence"
	"github.com/decklog/decklog/internal/cli/render"
)

// exportFlags let a command read an export in place of the log.
type exportFlags struct {
	path        string
	ignoreSeals bool
}

func (f *exportFlags) add(command *cobra.Command) {
	command.Flags().FuncP("file", "f", "read this export `FILE`, or standard input for -, instead of the log", func(path string) error {
		if f.path = path; path == "" {
			return errors.New("give the name of an export")
		}
		return nil
	})
	command.Flags().BoolVar(&f.ignoreSeals, "ignore-seals", false, "read an export even if it does not match its seals")
}

func (a *app) openArchive(ctx context.Context, f exportFlags, console *render.Console) (history.Source, func(), error) {
	file, err := a.openExport(f.path, a.progress(console))
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	archive, err := evidence.OpenArchive(ctx, file, f.ignoreSeals)
	if err != nil {
		return nil, nil, safeError{aboutExport(f.path, err)}
	}
	warnUnsealed(console, archive.Report)
	return archive, func() { _ = archive.Close() }, nil // Its files are temporary.
}

func (a *app) openExport(path string, progress evidence.Progress) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(a.stdin), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, aboutExport(path, errors.Unwrap(err))
	}
	info, err := file.Stat()
	if err != nil || progress == nil {
		return file, nil
	}
	return &watchedFile{ReadCloser: file, size: uint64(info.Size()), progress: progress}, nil
}

func aboutExport(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("export %s: %w", path, err)
}

// watchedFile tells how much of it has been read.
type watchedFile struct {
	io.ReadCloser
	read, size uint64
	progress   evidence.Progress
}

func (w *watchedFile) Read(into []byte) (int, error) {
	n, err := w.ReadCloser.Read(into)
	w.read += uint64(n)
	w.progress(w.read, w.size)
	return n, err
}
