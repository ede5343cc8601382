package testenv

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// etcdRequest has the fields of etcd's JSON API that compacting needs.
type etcdRequest struct {
	Key      []byte `json:"key,omitempty"`
	Revision int64  `json:"revision,omitempty"`
	Physical bool   `json:"physical,omitempty"`
}

// CompactEtcd makes etcd forget every revision up to now, so that a list at exactly one of them
// answers 410. An API server may still answer from its own cache, until it is restarted.
func (c *ControlPlane) CompactEtcd(ctx context.Context) error {
	// The revision at which etcd is compacted stays readable, so it must be one that no test has seen.
	revision, err := c.callEtcd(ctx, "put", etcdRequest{Key: []byte("/testenv/compacted")})
	if err != nil {
		return err
	}
	_, err = c.callEtcd(ctx, "compaction", etcdRequest{Revision: revision, Physical: true})
	return err
}

func (c *ControlPlane) callEtcd(ctx context.Context, method string, body etcdRequest) (revision int64, err error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+c.etcdAddress+"/v3/kv/"+method, bytes.NewReader(encoded))
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return 0, fmt.Errorf("etcd %s: %s: %s", method, response.Status, text)
	}
	var reply struct {
		Header struct {
			Revision int64 `json:"revision,string"`
		} `json:"header"`
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply.Header.Revision, err
}
