// Package resource talks to the cluster: manifests, discovery, the verbs, the wait, and the pods behind an object.
//
// It uses client-go for credentials and transport and makes its own requests, so that objects stay the server's
// JSON and one retry policy (retry.go) is the only one.
package resource

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/transport"

	"github.com/kubestep/kubestep/internal/flags"
	"github.com/kubestep/kubestep/internal/redact"
)

// defaultRequestTimeout is just above the 34 seconds after which the API server gives up on a write.
const defaultRequestTimeout = 35 * time.Second

// Cluster is a connection and its caches. It is safe for concurrent use, and many steps can share it.
type Cluster struct {
	// Namespace is the default that came with the credentials.
	Namespace string

	config         *rest.Config
	http           *http.Client
	base           *url.URL
	requestTimeout time.Duration
	lastRefused    atomic.Int64 // when a connection was last refused, in Unix nanoseconds

	groupVersions cache[[]Kind]
	schemas       cache[*openAPI]

	hubsMu sync.Mutex
	hubs   map[string]*warningHub
}

// Configure returns credentials and their default namespace. It starts from base, unless that is nil or the flags
// choose another cluster; then it follows kubectl: the kubeconfig, or else the pod's service account.
func Configure(base *rest.Config, with flags.Connection) (config *rest.Config, namespace string, err error) {
	config, namespace = base, "default"
	if base == nil || with.ChoosesCluster() {
		if config, namespace, err = loadKubeconfig(with); err != nil {
			return nil, "", err
		}
	}
	return overlay(config, with), namespace, nil
}

// Connect prepares a connection with Configure's credentials, and sends nothing.
func Connect(base *rest.Config, with flags.Connection) (*Cluster, error) {
	config, namespace, err := Configure(base, with)
	if err != nil {
		return nil, err
	}
	cluster := &Cluster{
		Namespace: namespace, config: config, hubs: map[string]*warningHub{},
		requestTimeout: cmp.Or(time.Duration(with.RequestTimeout), config.Timeout, defaultRequestTimeout),
	}
	config.Timeout = 0 // it would cut watches and logs short
	config.DisableCompression = true
	config.UserAgent = cmp.Or(config.UserAgent, "kubestep")
	if config.BearerTokenFile != "" {
		// Unlike the default, this source reads the file again as soon as the server refuses the token.
		config.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(config.BearerTokenFile)))
		config.BearerToken, config.BearerTokenFile = "", ""
	}
	if cluster.base, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, err
	}
	cluster.http, err = rest.HTTPClientFor(config)
	return cluster, err
}

func loadKubeconfig(with flags.Connection) (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = with.Kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{
		CurrentContext: with.Context,
		Context:        clientcmdapi.Context{Cluster: with.Cluster, AuthInfo: with.User},
		ClusterInfo:    clientcmdapi.Cluster{Server: with.Server},
	})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("no cluster is configured: set KUBECONFIG, pass --kubeconfig, or run in a pod that mounts its service account token")
	}
	if err != nil {
		return nil, "", err
	}
	namespace, _, err := loader.Namespace()
	return config, namespace, err
}

// overlay applies the flags that do not choose a cluster. Given to clientcmd, any one of them would make it
// forget the pod's service account.
func overlay(base *rest.Config, with flags.Connection) *rest.Config {
	config := rest.CopyConfig(base)
	if with.Token != "" {
		config.BearerToken, config.BearerTokenFile, config.ExecProvider = with.Token, "", nil
	}
	if with.As != "" || with.AsUID != "" || len(with.AsGroups) > 0 {
		config.Impersonate = rest.ImpersonationConfig{UserName: with.As, UID: with.AsUID, Groups: with.AsGroups}
	}
	if with.CertificateAuthority != "" || with.InsecureSkipTLSVerify {
		config.CAFile, config.CAData, config.Insecure = with.CertificateAuthority, nil, with.InsecureSkipTLSVerify
	}
	if with.ClientCertificate != "" {
		config.CertFile, config.CertData = with.ClientCertificate, nil
	}
	if with.ClientKey != "" {
		config.KeyFile, config.KeyData = with.ClientKey, nil
	}
	config.ServerName = cmp.Or(with.TLSServerName, config.ServerName)
	return config
}

// Client is one step's use of a Cluster.
type Client struct {
	*Cluster
	log *redact.Log
}

// Client returns a client that reports to log.
func (c *Cluster) Client(log *redact.Log) *Client { return &Client{Cluster: c, log: log} }
