package testenv

import (
	"context"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
)

// apiServer is one kube-apiserver, which keeps its address across restarts.
type apiServer struct {
	address string
	process atomic.Pointer[Process]
	// ready is true from a successful readiness check until an orderly stop begins.
	ready atomic.Bool
}

func (s *apiServer) running() bool {
	process := s.process.Load()
	if process == nil {
		return false
	}
	select {
	case <-process.Done():
		return false
	default:
		return true
	}
}

// placeAPIServers gives each API server an address. Several get a load balancer in front.
func (c *ControlPlane) placeAPIServers(context.Context) (err error) {
	if c.options.APIServers <= 1 {
		c.apiServers = []*apiServer{{address: c.Address}}
		return nil
	}
	for range c.options.APIServers {
		c.apiServers = append(c.apiServers, &apiServer{address: FreeAddress()})
	}
	var connections atomic.Int64
	c.balancer, err = listenAndRelay(c.Address, func() string {
		first := int(connections.Add(1))
		for i := range c.apiServers {
			if server := c.apiServers[(first+i)%len(c.apiServers)]; server.ready.Load() && server.running() {
				return server.address
			}
		}
		return ""
	})
	return err
}

// APIServer returns the first kube-apiserver, to pause or measure it.
func (c *ControlPlane) APIServer() *Process { return c.apiServers[0].process.Load() }

// KillAPIServers is kill -9 for every kube-apiserver.
func (c *ControlPlane) KillAPIServers() {
	for _, server := range c.apiServers {
		server.process.Load().Kill()
	}
}

// StartAPIServer starts each kube-apiserver that is not running, and waits until
// it is ready. After a restart, a watch from an earlier resourceVersion answers 410.
func (c *ControlPlane) StartAPIServer(ctx context.Context) error {
	// One at a time, since the first writes the certificate that all of them serve.
	for _, server := range c.apiServers {
		if server.running() {
			continue
		}
		if err := c.start(ctx, server); err != nil {
			return err
		}
	}
	return nil
}

// RollAPIServers restarts the API servers as an upgrade does: each is taken out of the
// load balancer and stopped in order, and is ready again before the next one stops.
func (c *ControlPlane) RollAPIServers(ctx context.Context) error {
	const shutdownLimit = 3 * time.Second
	for _, server := range c.apiServers {
		server.ready.Store(false)
		process := server.process.Load()
		process.Signal(syscall.SIGTERM)
		select {
		case <-process.Done():
		case <-time.After(shutdownLimit):
			process.Kill()
		}
		if err := c.start(ctx, server); err != nil {
			return err
		}
	}
	return nil
}

func (c *ControlPlane) start(ctx context.Context, server *apiServer) error {
	server.ready.Store(false)
	flags := []string{
		"--etcd-servers=http://" + c.etcdAddress, "--cert-dir=" + c.dir,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + portOf(server.address),
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/16",
		"--token-auth-file=" + c.path("tokens.csv"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.path("signing.key"), "--service-account-signing-key-file=" + c.path("signing.key"),
		"--disable-admission-plugins=ServiceAccount",
		"--enable-priority-and-fairness=" + strconv.FormatBool(c.options.PriorityAndFairness),
	}
	if len(c.apiServers) > 1 {
		// Without these, a stopping server waits a minute for its watches to end.
		flags = append(flags, "--shutdown-watch-termination-grace-period=1s", "--shutdown-send-retry-after=true")
	}
	process, err := spawnTool("kube-apiserver", append(flags, c.options.APIServerFlags...)...)
	if err != nil {
		return err
	}
	server.process.Store(process)
	err = process.await(ctx, func() error { return c.checkReady(ctx, server) })
	server.ready.Store(err == nil)
	return err
}

// checkReady asks one server directly, since the load balancer would choose another.
func (c *ControlPlane) checkReady(ctx context.Context, server *apiServer) error {
	if err := c.connect(); err != nil {
		return err
	}
	config := c.ConfigFor(c.Token("admin"))
	config.Host = "https://" + server.address
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	if err := client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
		return err
	}
	_, err = client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
	return err
}

// connect fails until the API server has written its certificate.
func (c *ControlPlane) connect() (err error) {
	if c.Dynamic != nil {
		return nil
	}
	if _, err := os.Stat(c.path("apiserver.key")); err != nil {
		return err
	}
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Dynamic, err = dynamic.NewForConfig(c.Config)
	return err
}
