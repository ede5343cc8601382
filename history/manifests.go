package history

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/decklog/decklog/record"
)

const (
	// maxManifest is far above what etcd stores. It bounds what a forged reference can cost.
	maxManifest = 64 << 20
	cacheBytes  = 32 << 20
)

// assemble puts an oversized manifest together. If that cannot be done, the
// record keeps its identity and says why, so that the rest can still be read.
func (l *Log) assemble(ctx context.Context, r *record.Record) error {
	if r.ManifestRef != nil {
		data, err := l.pieces(ctx, r.Address.Object.Namespace, r.ManifestRef)
		if err != nil {
			return err
		}
		if sum := sha256.Sum256(data); hex.EncodeToString(sum[:]) == r.ManifestRef.SHA256 {
			r.Data = data
		} else {
			r.Omitted = "its pieces are missing or do not match their SHA-256"
		}
	}
	if r.Address.Object.Name == "" {
		r.Address.Object.Name = metadataOf(r.Data).Name
	}
	if r.Omitted != "" {
		text := fmt.Sprintf("record %d lacks the manifest of %s: %s", r.Sequence, r.Address.Object, r.Omitted)
		l.warn(Warning{Cause: Omitted, From: r.Time, To: r.Time, Text: text})
	}
	return nil
}

func (l *Log) pieces(ctx context.Context, namespace string, ref *record.ManifestRef) ([]byte, error) {
	var data []byte
	for i := range ref.Pieces {
		subject := l.Source.Log().Blob(namespace, ref.ID, i)
		last, err := l.latest(ctx, subject, false)
		piece := last[subject].Data
		if err != nil || len(piece) == 0 || len(data)+len(piece) > min(ref.Size, maxManifest) {
			return nil, err
		}
		data = append(data, piece...)
	}
	return data, nil
}

// before returns the manifest that r replaced, or nil.
func (l *Log) before(ctx context.Context, cache *manifestCache, r *record.Record) ([]byte, error) {
	if r.Previous == 0 || r.Type == record.Created {
		return nil, nil
	}
	if cached, ok := cache.bySubject[r.Subject]; ok && cached.sequence == r.Previous {
		if cached.uid != r.UID {
			return nil, nil
		}
		return cached.data, nil
	}
	found, err := Collect(l.Records(ctx, Scan{Filter: r.Subject, From: r.Previous, To: r.Previous}))
	if err != nil || len(found) == 0 || found[0].UID != r.UID {
		return nil, err
	}
	if err := l.assemble(ctx, &found[0]); err != nil || found[0].Omitted != "" {
		return nil, err
	}
	return found[0].Data, nil
}

// manifestCache holds the last manifests that a read has passed, in bounded memory.
type manifestCache struct {
	bySubject map[string]cachedManifest
	bytes     int
}

type cachedManifest struct {
	sequence uint64
	uid      string
	data     []byte
}

func (c *manifestCache) put(r *record.Record, assembled bool) {
	c.drop(r.Subject)
	if r.Type == record.Deleted || r.Omitted != "" || r.ManifestRef != nil && !assembled {
		return
	}
	if c.bySubject == nil {
		c.bySubject = map[string]cachedManifest{}
	}
	for c.bytes > cacheBytes {
		for subject := range c.bySubject {
			c.drop(subject)
			break
		}
	}
	c.bySubject[r.Subject] = cachedManifest{sequence: r.Sequence, uid: r.UID, data: r.Data}
	c.bytes += len(r.Data)
}

func (c *manifestCache) drop(subject string) {
	c.bytes -= len(c.bySubject[subject].data)
	delete(c.bySubject, subject)
}
