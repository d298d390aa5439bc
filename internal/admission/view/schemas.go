package view

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/kube-openapi/pkg/handler3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// indexLifetime is how long a change to a CRD's schema may go unnoticed.
const indexLifetime = time.Second

// schemaCache holds the API server's OpenAPI schemas, for the groups that were asked for.
type schemaCache struct {
	client rest.Interface
	// lock is a channel so that a caller can stop waiting for it at its deadline.
	lock      chan struct{}
	index     handler3.OpenAPIV3Discovery
	indexTime time.Time
	documents map[schema.GroupVersion]document
}

type document struct {
	// url holds a hash of the content.
	url     string
	schemas map[schema.GroupVersionKind]*kinds.Schema
}

func newSchemaCache(client rest.Interface) *schemaCache {
	return &schemaCache{client: client, lock: make(chan struct{}, 1), documents: map[schema.GroupVersion]document{}}
}

func (c *schemaCache) get(ctx context.Context, kind schema.GroupVersionKind) (*kinds.Schema, error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for the schema of %s: %w", kind.Kind, ctx.Err())
	}

	groupVersion := kind.GroupVersion()
	known := c.documents[groupVersion]
	if known.schemas[kind] == nil || time.Since(c.indexTime) > indexLifetime {
		var index handler3.OpenAPIV3Discovery
		if err := c.fetch(ctx, "/openapi/v3", &index); err != nil {
			return nil, err
		}
		c.index, c.indexTime = index, time.Now()
	}

	prefix := "apis"
	if kind.Group == "" {
		prefix = "api"
	}
	url := c.index.Paths[path.Join(prefix, groupVersion.String())].ServerRelativeURL
	if url == known.url {
		return known.schemas[kind], nil
	}
	delete(c.documents, groupVersion)
	if url == "" {
		return nil, nil
	}
	schemas, err := c.load(ctx, url)
	if err != nil {
		return nil, err
	}
	c.documents[groupVersion] = document{url, schemas}
	return schemas[kind], nil
}

func (c *schemaCache) load(ctx context.Context, url string) (map[schema.GroupVersionKind]*kinds.Schema, error) {
	var openAPI struct {
		Components struct {
			Schemas map[string]*spec.Schema `json:"schemas"`
		} `json:"components"`
	}
	if err := c.fetch(ctx, url, &openAPI); err != nil {
		return nil, err
	}
	return kinds.FromOpenAPI(openAPI.Components.Schemas)
}

func (c *schemaCache) fetch(ctx context.Context, url string, into any) error {
	body, err := c.client.Get().RequestURI(url).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", url, err)
	}
	return nil
}
