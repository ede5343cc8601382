package testenv

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a running program whose output is kept.
type Process struct {
	command        *exec.Cmd
	stdout, stderr lockedBuffer
	done           chan struct{}
}

// Spawn starts a program. Its environment is env on top of this process's,
// less whatever could point it at a real cluster or NATS server.
func Spawn(path string, args, env []string) (*Process, error) {
	p := &Process{command: exec.Command(path, args...), done: make(chan struct{})}
	for _, entry := range os.Environ() {
		if !strings.HasPrefix(entry, "DECKLOG_") && !strings.HasPrefix(entry, "NATS_") && !strings.HasPrefix(entry, "KUBE") {
			p.command.Env = append(p.command.Env, entry)
		}
	}
	p.command.Env = append(append(p.command.Env, "KUBECONFIG="+os.DevNull, "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE")), env...)
	p.command.Stdout, p.command.Stderr = &p.stdout, &p.stderr
	p.command.SysProcAttr = childAttributes()
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.command.Wait() // Wait reports the exit status.
		close(p.done)
	}()
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Stdout returns what the process has written to standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written to standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns the exit status. It kills a process that outlasts [Patience], which gives -1.
func (p *Process) Wait() int {
	timer := time.AfterFunc(Patience, func() { p.Signal(syscall.SIGKILL) })
	defer timer.Stop()
	<-p.done
	return p.command.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop() int {
	p.Signal(syscall.SIGTERM)
	p.Signal(syscall.SIGCONT)
	return p.Wait()
}

// Kill is kill -9. It does nothing to a nil or ended process.
func (p *Process) Kill() {
	if p != nil {
		p.Signal(syscall.SIGKILL)
		<-p.done
	}
}

// PeakMemory returns the most bytes that the running process has had resident.
// Without /proc it returns those resident now.
func (p *Process) PeakMemory() (int64, error) {
	report, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if match := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(report); match != nil {
		report = match[1]
	} else if report, err = exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(p.PID())).Output(); err != nil {
		return 0, err
	}
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseInt(string(bytes.TrimSpace(report)), 10, 64)
	return kibibytes << 10, err
}

// PeakPrivateMemory is [Process.PeakMemory] without the pages of the program's file, where /proc tells them. The kernel
// shares those and can drop them, and one that maps files 2 MiB at a time counts nearly the whole program from the start.
func (p *Process) PeakPrivateMemory() (int64, error) {
	peak, err := p.PeakMemory()
	report, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if match := regexp.MustCompile(`RssFile:\s*(\d+)`).FindSubmatch(report); match != nil {
		kibibytes, _ := strconv.ParseInt(string(match[1]), 10, 64)
		peak -= kibibytes << 10
	}
	return peak, err
}

// await polls ready, and gives up early if the process ends.
func (p *Process) await(ctx context.Context, ready func() error) error {
	err := poll(ctx, func() error {
		select {
		case <-p.done:
			return fmt.Errorf("%w: the process ended", errFinal)
		default:
			return ready()
		}
	})
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(p.command.Path), err, lastLines(p.Stderr()))
	}
	return nil
}

func lastLines(text string) string {
	lines := strings.Split(text, "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// reservations keeps the sockets that mark ports as taken.
var reservations sync.Map

// FreeAddress returns a loopback address that stays free for as long as this
// process lives, so that a server can be restarted on it. The port lies below
// the range that the kernel gives to outgoing connections, and a UDP socket of
// the same number tells other test processes that it is taken.
func FreeAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000))
		marker, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		reservations.Store(address, marker)
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
}

func portOf(address string) string { return address[strings.LastIndex(address, ":")+1:] }
