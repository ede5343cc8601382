package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// Options choose what a control plane runs.
type Options struct {
	// Controllers are those of kube-controller-manager to run. With none, it is not started.
	Controllers []string
	// APIServerFlags are added to kube-apiserver's.
	APIServerFlags []string
	// APIServers, if more than one, share etcd behind one address, which gives each new connection to a ready one.
	APIServers int
	// PriorityAndFairness turns on the API server's request queues, as on real clusters. They exempt "admin".
	PriorityAndFairness bool
}

// Housekeeping returns the controllers that delete namespaces, collect garbage and count quotas.
func Housekeeping() []string { return []string{"namespace", "garbagecollector", "resourcequota"} }

// ControlPlane is etcd, kube-apiserver and, if asked for, kube-controller-manager.
// Beside "admin" it knows the users "alice" and "bob", who have no rights until granted some.
type ControlPlane struct {
	// Config, Client, Dynamic and the file Kubeconfig act as admin.
	Config     *rest.Config
	Client     *kubernetes.Clientset
	Dynamic    *dynamic.DynamicClient
	Kubeconfig string
	// Address is the host and port of the API server, or of the load balancer in front of several.
	Address string

	options                      Options
	dir, tokenSuffix             string
	etcdAddress, etcdPeerAddress string
	etcd, controllerLoop         *Process
	apiServers                   []*apiServer
	balancer                     *Proxy
}

// LaunchControlPlane starts a control plane. The caller closes it.
func LaunchControlPlane(ctx context.Context, options Options) (*ControlPlane, error) {
	dir, err := os.MkdirTemp("", "decklog-control-plane-")
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{
		Address: FreeAddress(), Kubeconfig: filepath.Join(dir, "kubeconfig"),
		options: options, dir: dir, tokenSuffix: rand.Text(), etcdAddress: FreeAddress(), etcdPeerAddress: FreeAddress(),
	}
	steps := []func(context.Context) error{c.writeCredentials, c.placeAPIServers, c.startEtcd, c.StartAPIServer, c.startControllers}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Close kills the servers and removes their files.
func (c *ControlPlane) Close() {
	c.controllerLoop.Kill()
	c.KillAPIServers()
	if c.balancer != nil {
		c.balancer.close()
	}
	c.etcd.Kill()
	_ = os.RemoveAll(c.dir)
}

// Token returns the bearer token of "admin", "alice" or "bob".
func (c *ControlPlane) Token(user string) string { return user + "-" + c.tokenSuffix }

// ConfigFor returns a client configuration, without rate limits, for a bearer token.
func (c *ControlPlane) ConfigFor(token string) *rest.Config {
	return &rest.Config{
		Host: "https://" + c.Address, BearerToken: token, QPS: -1, WarningHandler: rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{CAFile: c.path("apiserver.crt")},
	}
}

// WriteKubeconfig writes a kubeconfig for a token. The address is the API server's or that of a [Proxy] to it.
func (c *ControlPlane) WriteKubeconfig(path, address, token string) error {
	const name = "throwaway"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://" + address, CertificateAuthority: c.path("apiserver.crt")}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

func (c *ControlPlane) path(name string) string { return filepath.Join(c.dir, name) }

func (c *ControlPlane) writeCredentials(context.Context) error {
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	tokens := fmt.Sprintf("%s,admin,admin,system:masters\n%s,alice,alice,people\n%s,bob,bob,people\n", c.Token("admin"), c.Token("alice"), c.Token("bob"))
	c.Config = c.ConfigFor(c.Token("admin"))
	return errors.Join(
		os.WriteFile(c.path("signing.key"), signingKey, 0o600),
		os.WriteFile(c.path("tokens.csv"), []byte(tokens), 0o600),
		c.WriteKubeconfig(c.Kubeconfig, c.Address, c.Token("admin")),
	)
}

func spawnTool(name string, args ...string) (*Process, error) {
	path, err := FindTool(name)
	if err != nil {
		return nil, err
	}
	// Short-lived servers can trade memory for processor time. Benchmarks, which have
	// no race detector, stay nearer to a real cluster, whose servers keep Go's default.
	if raceEnabled {
		return Spawn(path, args, []string{"GOGC=400"})
	}
	return Spawn(path, args, []string{"GOGC=200"})
}

func (c *ControlPlane) startEtcd(ctx context.Context) (err error) {
	client, peer := "http://"+c.etcdAddress, "http://"+c.etcdPeerAddress
	c.etcd, err = spawnTool("etcd", "--data-dir", c.path("etcd"), "--unsafe-no-fsync", "--log-level=error",
		"--listen-client-urls", client, "--advertise-client-urls", client, "--quota-backend-bytes=8000000000",
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	if err != nil {
		return err
	}
	return c.etcd.await(ctx, func() error {
		_, err := Get(client + "/health")
		return err
	})
}

// CycleEtcd stops the API server and etcd, calls between with etcd's data folder, and starts them again.
func (c *ControlPlane) CycleEtcd(ctx context.Context, between func(dataDir string) error) error {
	c.KillAPIServers()
	c.etcd.Stop()
	if err := between(c.path("etcd")); err != nil {
		return err
	}
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	return c.StartAPIServer(ctx)
}

func (c *ControlPlane) startControllers(context.Context) (err error) {
	if len(c.options.Controllers) > 0 {
		c.controllerLoop, err = spawnTool("kube-controller-manager", "--kubeconfig="+c.Kubeconfig,
			"--controllers="+strings.Join(c.options.Controllers, ","), "--leader-elect=false", "--secure-port=0",
			"--kube-api-qps=500", "--kube-api-burst=500", "--root-ca-file="+c.path("apiserver.crt"))
	}
	return err
}
