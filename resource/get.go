package resource

import (
	"context"

	"github.com/kubestep/kubestep/internal/kube"
)

// GetOptions may all be left out.
type GetOptions struct {
	Subresource string
}

// Get reads the object that target names. If there is none, the error is a NotFound.
func (c *Client) Get(ctx context.Context, target Object, options GetOptions) (Object, error) {
	located, err := c.locateNamed(ctx, target)
	if err != nil {
		return Object{}, err
	}
	object, err := c.api().Send(ctx, kube.Request{Verb: kube.Get, Ref: located.Ref(), Subresource: options.Subresource})
	return Object(object), err
}

// ListOptions may all be left out.
type ListOptions struct {
	LabelSelector, FieldSelector string
	AllNamespaces                bool
}

// List reads the objects that have the kind and the namespace of the given one.
func (c *Client) List(ctx context.Context, like Object, options ListOptions) ([]Object, error) {
	located, err := c.locate(ctx, like)
	if err != nil {
		return nil, err
	}
	query := kube.Query{Ref: located.Ref().Collection(), Selector: options.LabelSelector, FieldSelector: options.FieldSelector}
	if options.AllNamespaces {
		query.Namespace = ""
	}
	found, err := c.api().List(ctx, query)
	var objects []Object
	for _, object := range found.Objects {
		objects = append(objects, Object(object))
	}
	return objects, err
}
