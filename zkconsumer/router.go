package zkconsumer

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// Middleware wraps a handler, to do something around each message.
type Middleware func(next Handler) Handler

// Router gives each topic its handler, in the manner of [net/http.ServeMux]. Set it
// up first, then give [Router.Topics] to [New] and [Router.Dispatch] to [Consumer.Each].
type Router struct {
	handlers   map[string]Handler
	middleware []Middleware

	// The handlers with their middleware. A few are searched faster than hashed.
	routes   []route
	byTopic  map[string]Handler
	fallback Handler
}

type route struct {
	topic   string
	handler Handler
}

// AnyTopic stands, in [Router.Handle], for every topic without a handler of its own.
const AnyTopic = "*"

const searchedRoutes = 8

// NewRouter returns a router without handlers.
func NewRouter() *Router { return &Router{handlers: map[string]Handler{}} }

// Handle sets the handler of a topic, or of [AnyTopic]. It panics if the handler is
// nil or the topic has one.
func (r *Router) Handle(topic string, handler Handler) {
	if _, taken := r.handlers[topic]; taken || handler == nil {
		panic(fmt.Sprintf("zkconsumer: the handler for topic %q is nil, or is its second", topic))
	}
	r.handlers[topic] = handler
	r.add(topic, handler)
}

// Use wraps all handlers, whenever they are set. The first middleware is the outermost.
func (r *Router) Use(middleware ...Middleware) {
	r.middleware = append(r.middleware, middleware...)
	r.routes, r.byTopic = nil, nil
	for topic, handler := range r.handlers {
		r.add(topic, handler)
	}
}

func (r *Router) add(topic string, handler Handler) {
	for _, wrap := range slices.Backward(r.middleware) {
		handler = wrap(handler)
	}
	switch {
	case topic == AnyTopic:
		r.fallback = handler
	case len(r.routes) < searchedRoutes:
		r.routes = append(r.routes, route{topic, handler})
	case r.byTopic == nil:
		r.byTopic = map[string]Handler{topic: handler}
	default:
		r.byTopic[topic] = handler
	}
}

// Topics returns the topics that have a handler of their own, sorted.
func (r *Router) Topics() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.handlers)), func(topic string) bool { return topic == AnyTopic })
}

// Dispatch is the router's [Handler]. A message without a handler fails with a
// [Permanent] error.
func (r *Router) Dispatch(ctx context.Context, m Message) error {
	if handler := r.find(m.Topic); handler != nil {
		return handler(ctx, m)
	}
	return Permanent(fmt.Errorf("zkconsumer: the router has no handler for topic %q", m.Topic))
}

func (r *Router) find(topic string) Handler {
	for i := range r.routes {
		if r.routes[i].topic == topic {
			return r.routes[i].handler
		}
	}
	if handler, ok := r.byTopic[topic]; ok {
		return handler
	}
	return r.fallback
}
