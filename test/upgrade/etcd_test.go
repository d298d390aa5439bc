package upgrade

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// etcd is the URL of an etcd, which is spoken to in JSON.
type etcd string

type keyValue struct {
	Key      []byte `json:"key"`
	Value    []byte `json:"value"`
	Created  int64  `json:"create_revision,string"`
	Modified int64  `json:"mod_revision,string"`
}

type etcdResponse struct {
	Header struct {
		Revision int64 `json:"revision,string"`
	} `json:"header"`
	Entries []keyValue `json:"kvs"`
}

// list returns all that the API server has stored, and etcd's revision.
func (e etcd) list(ctx context.Context) ([]keyValue, int64, error) {
	response, err := e.call(ctx, "range", map[string][]byte{"key": []byte("/registry/"), "range_end": []byte("/registry0")})
	return response.Entries, response.Header.Revision, err
}

// put returns the revision of the write, which is the resource version of an object that it stores.
func (e etcd) put(ctx context.Context, key string, value []byte) (int64, error) {
	response, err := e.call(ctx, "put", map[string][]byte{"key": []byte(key), "value": value})
	return response.Header.Revision, err
}

func (e etcd) call(ctx context.Context, method string, arguments map[string][]byte) (result etcdResponse, _ error) {
	body, err := json.Marshal(arguments)
	if err != nil {
		return result, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(e)+"/v3/kv/"+method, bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return result, err
	}
	if response.StatusCode != http.StatusOK {
		return result, fmt.Errorf("etcd answered a %s with %s: %s", method, response.Status, body)
	}
	return result, json.Unmarshal(body, &result)
}
