// Package process runs detectors and NATS servers as real processes, for the fault suite and the benchmark.
package process

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

// BuildDetector compiles the detector into dir and returns its path.
func BuildDetector(dir string) (string, error) {
	path := filepath.Join(dir, "detector")
	if out, err := exec.Command("go", "build", "-o", path, "github.com/unloop/unloop/cmd/detector").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the detector: %w\n%s", err, out)
	}
	return path, nil
}

// Ready is the log line with which a server says where it listens.
type Ready struct {
	Message string `json:"message"`
	HTTP    string `json:"http"`
	NATS    string `json:"nats"`
}

// Server is a running process.
type Server struct {
	Ready
	command *exec.Cmd
	exited  chan struct{}
	err     error
}

// Start runs a command and waits for its Ready line. Its standard error is copied to log.
func Start(command *exec.Cmd, log io.Writer) (*Server, error) {
	stderr, err := command.StderrPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return nil, err
	}
	s := &Server{command: command, exited: make(chan struct{})}
	ready := make(chan Ready, 1)
	var last string
	go func() {
		defer close(s.exited)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			last = lines.Text()
			fmt.Fprintf(log, "[%d] %s\n", command.Process.Pid, last)
			if line := (Ready{}); json.Unmarshal(lines.Bytes(), &line) == nil && line.Message == "ready" {
				ready <- line
			}
		}
		s.err = command.Wait()
	}()
	select {
	case s.Ready = <-ready:
		return s, nil
	case <-s.exited:
		return nil, fmt.Errorf("%s ended before it was ready: %w: %s", command.Path, s.err, last)
	case <-time.After(time.Minute):
		s.Kill()
		return nil, fmt.Errorf("%s was not ready in a minute: %s", command.Path, last)
	}
}

// Pid is the process's id.
func (s *Server) Pid() int { return s.command.Process.Pid }

// Signal sends a signal and does not wait.
func (s *Server) Signal(signal os.Signal) { _ = s.command.Process.Signal(signal) }

// Kill is kill -9.
func (s *Server) Kill() {
	s.Signal(os.Kill)
	<-s.exited
}

// Terminate sends SIGTERM and returns how the process ended.
func (s *Server) Terminate() error {
	s.Signal(syscall.SIGTERM)
	select {
	case <-s.exited:
		return s.err
	case <-time.After(time.Minute):
		s.Kill()
		return fmt.Errorf("%s did not end within a minute of SIGTERM", s.command.Path)
	}
}

// FreeAddresses lie below the ports that the system hands out, so that a restart finds its own still free.
func FreeAddresses(n int) (addresses []string) {
	for port := 20000 + os.Getpid()%100*100; len(addresses) < n; port++ {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			defer listener.Close()
			addresses = append(addresses, listener.Addr().String())
		}
	}
	return addresses
}
