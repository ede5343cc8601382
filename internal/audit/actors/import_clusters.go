package actors

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// maxClustersNamed bounds the list in an error.
const maxClustersNamed = 20

var errNoCluster = errors.New("it names no cluster, so --from-cluster cannot pick it: leave the flag out for a log of one cluster")

// clusterChoice keeps an export's clusters apart. Objects in different clusters share names, and a wrong
// actor stays in the log for good. So claims wait in a temporary file until all the input has been seen.
type clusterChoice struct {
	wanted            string
	admitted, refused []string

	file    *os.File
	buffer  *bufio.Writer
	encoder *gob.Encoder
}

type heldClaim struct {
	Object subjects.Object
	Actor  record.Actor
}

// admit reports whether a cluster fits the name that was asked for.
func (c *clusterChoice) admit(cluster string) bool {
	fits := c.wanted == "" || strings.HasSuffix("/"+cluster, "/"+c.wanted)
	names := &c.refused
	if fits {
		names = &c.admitted
	}
	if len(*names) < maxClustersNamed && !slices.Contains(*names, cluster) {
		*names = append(*names, cluster)
	}
	return fits
}

// chosen returns the one cluster that was admitted, or "" if no entry named any.
func (c *clusterChoice) chosen() (string, error) {
	list := func(names []string) string {
		return strings.Join(slices.Sorted(slices.Values(names)), ", ")
	}
	switch {
	case len(c.admitted) > 1:
		return "", fmt.Errorf("the logs are of several clusters, so none of those was imported: give --from-cluster one of %s", list(c.admitted))
	case len(c.admitted) == 0 && len(c.refused) > 0:
		return "", fmt.Errorf("no entry is from the cluster %q: give --from-cluster one of %s", c.wanted, list(c.refused))
	}
	return list(c.admitted), nil
}

func (c *clusterChoice) hold(claim claim) (err error) {
	if c.file == nil {
		if c.file, err = os.CreateTemp("", "decklog-import-"); err != nil {
			return temporaryFailure(err)
		}
		// Without a name, the file goes with the process however that ends.
		if err := os.Remove(c.file.Name()); err != nil {
			return temporaryFailure(err)
		}
		c.buffer = bufio.NewWriter(c.file)
		c.encoder = gob.NewEncoder(c.buffer)
	}
	return temporaryFailure(c.encoder.Encode(heldClaim{claim.object, claim.actor}))
}

// release passes on the claims that were held, in their order.
func (c *clusterChoice) release(take func(claim) error) error {
	if c.file == nil {
		return nil
	}
	if err := c.buffer.Flush(); err != nil {
		return temporaryFailure(err)
	}
	if _, err := c.file.Seek(0, io.SeekStart); err != nil {
		return temporaryFailure(err)
	}
	for decoder := gob.NewDecoder(c.file); ; {
		var held heldClaim
		if err := decoder.Decode(&held); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return temporaryFailure(err)
		}
		if err := take(claim{held.Object, held.Actor}); err != nil {
			return err
		}
	}
}

func (c *clusterChoice) close() {
	if c.file != nil {
		c.file.Close()
	}
}

func temporaryFailure(err error) error {
	if err == nil {
		return nil
	}
	return &StoreError{fmt.Errorf("cannot use a temporary file: %w; set TMPDIR to a folder with room", err)}
}
