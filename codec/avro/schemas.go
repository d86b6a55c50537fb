package avro

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/singleflight"

	"github.com/zkconsumer/kafka/zkconsumer"
)

// MaxReferences is the most schemas that one may refer to, directly or through others.
const MaxReferences = 1000

// schemaID names a schema by GUID if it has one, and otherwise by number.
type schemaID struct {
	number int
	guid   string
}

func (id schemaID) String() string {
	if id.guid != "" {
		return "schema " + id.guid
	}
	return "schema " + strconv.Itoa(id.number)
}

// schemas caches what the registry holds. An id's schema never changes, so
// nothing expires. Unknown ids are not kept: stray bytes cannot fill the cache.
type schemas struct {
	registry *sr.Client
	reader   *avro.Schema // nil to decode as written

	compiled sync.Map // schemaID to compiled
	loading  singleflight.Group
}

// compiled is a schema ready to decode with, or why it never will be.
type compiled struct {
	schema *avro.Schema
	err    error
}

// get returns an error that is marked as permanent or transient.
func (s *schemas) get(ctx context.Context, id schemaID) (*avro.Schema, error) {
	if c, ok := s.cached(id); ok {
		return c.schema, c.err
	}
	loaded := s.loading.DoChan(id.String(), func() (any, error) {
		if c, ok := s.cached(id); ok {
			return c, nil
		}
		return s.load(ctx, id), nil
	})
	select {
	case result := <-loaded:
		c, _ := result.Val.(compiled)
		return c.schema, c.err
	case <-ctx.Done():
		return nil, zkconsumer.Transient(fmt.Errorf("avro: fetching %s: %w", id, context.Cause(ctx)))
	}
}

func (s *schemas) cached(id schemaID) (compiled, bool) {
	entry, _ := s.compiled.Load(id)
	c, ok := entry.(compiled)
	return c, ok
}

func (s *schemas) load(ctx context.Context, id schemaID) compiled {
	sources, err := s.fetch(ctx, id)
	if err != nil {
		err = fmt.Errorf("avro: fetching %s: %w", id, err)
		if isAbsent(err) || errors.Is(err, errTooManyReferences) {
			return compiled{err: zkconsumer.Permanent(err)}
		}
		return compiled{err: zkconsumer.Transient(err)}
	}
	var c compiled
	if c.schema, err = s.compile(sources); err != nil {
		c.err = zkconsumer.Permanent(fmt.Errorf("avro: %s: %w", id, err))
	}
	s.compiled.Store(id, c)
	return c
}

// isAbsent goes by the registry's own error code. A bare 404 may come from a
// proxy or a wrong address, which says nothing about the message.
func isAbsent(err error) bool {
	response, ok := errors.AsType[*sr.ResponseError](err)
	if !ok {
		return false
	}
	code := response.ErrorCode
	return code == sr.ErrSchemaNotFound.Code || code == sr.ErrSubjectNotFound.Code || code == sr.ErrVersionNotFound.Code
}

var errTooManyReferences = fmt.Errorf("it refers to more than %d schemas", MaxReferences)

// fetch returns a schema and all that it refers to, each after those it needs.
func (s *schemas) fetch(ctx context.Context, id schemaID) ([]sr.Schema, error) {
	root, err := s.fetchRoot(ctx, id)
	if err != nil {
		return nil, err
	}
	ctx = sr.WithParams(ctx, sr.ShowDeleted) // Messages outlive the soft deletion of their schemas.
	var ordered []sr.Schema
	seen := make(map[sr.SchemaReference]bool)
	var visit func(sr.Schema) error
	visit = func(schema sr.Schema) error {
		for _, ref := range schema.References {
			if ref.Name = ""; seen[ref] {
				continue
			}
			if seen[ref] = true; len(seen) > MaxReferences {
				return errTooManyReferences
			}
			needed, err := s.registry.SchemaByVersion(ctx, ref.Subject, ref.Version)
			if err != nil {
				return fmt.Errorf("its reference to version %d of %q: %w", ref.Version, ref.Subject, err)
			}
			if err := visit(needed.Schema); err != nil {
				return err
			}
		}
		if schema.Schema == "" {
			return errors.New("the registry's answer holds no schema")
		}
		ordered = append(ordered, schema)
		return nil
	}
	if err := visit(root); err != nil {
		return nil, err
	}
	return ordered, nil
}

func (s *schemas) fetchRoot(ctx context.Context, id schemaID) (sr.Schema, error) {
	if id.guid == "" {
		return s.registry.SchemaByID(ctx, id.number)
	}
	found, err := s.registry.SchemaByGUID(ctx, id.guid)
	return found.Schema, err
}

func (s *schemas) compile(sources []sr.Schema) (writer *avro.Schema, err error) {
	var named avro.SchemaCache
	for _, source := range sources {
		if source.Type != sr.TypeAvro {
			return nil, fmt.Errorf("it is %s, not Avro", source.Type)
		}
		if writer, err = named.Parse(source.Schema); err != nil {
			return nil, err
		}
	}
	if s.reader == nil {
		return writer, nil
	}
	return avro.Resolve(writer, s.reader)
}
