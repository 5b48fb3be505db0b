// Package test holds the end-to-end tests. They run the real binary against a real cluster: see `make test`.
package test
