// Package embedded runs a real Temporal server on a SQLite file, and its web
// UI, inside this process and on loopback only.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	namespacepb "go.temporal.io/api/namespace/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	loopbackIP       = "127.0.0.1"
	defaultRetention = 7 * 24 * time.Hour
	readyTimeout     = time.Minute
)

// Options configure a [Server].
type Options struct {
	// Dir holds the database. It is made if it is missing.
	Dir string
	// Port is Temporal's port. 0 picks a free one.
	Port int
	// UIPort is the web UI's port. 0 is no UI, and -1 picks a free port.
	UIPort int
	// AllowUsers are the ids of the users who may use both ports, besides this
	// process's and root. Only Linux tells users apart; elsewhere all may.
	AllowUsers []uint32
	// Namespace is made if it is missing. Empty means "default".
	Namespace string
	// Keywords are search attributes that the namespace is given, and the web UI's list shows.
	Keywords []string
	// SyncWrites syncs each write before it is acknowledged. Without it, a
	// power loss can take the latest writes, but a crash of the process cannot.
	SyncWrites bool
	// Retention is how long a closed workflow's history is kept. 0 means 7 days.
	Retention time.Duration
	// Logger takes the server's errors as warnings, and the rest at debug level.
	// Nil means [slog.Default].
	Logger *slog.Logger
}

// Server is a running Temporal server.
type Server struct {
	options Options
	address string
	uiURL   string
	network *network
	db      *database

	closeOnce sync.Once
	closers   []func() error // run last to first
	closeErr  error
}

// Start returns a server whose namespace takes workflows and whose UI answers.
// ctx limits only the start; [Server.Close] stops the server.
func Start(ctx context.Context, options Options) (*Server, error) {
	if options.Dir == "" {
		return nil, errors.New("the embedded Temporal server needs a folder for its database")
	}
	options.Namespace = cmp.Or(options.Namespace, client.DefaultNamespace)
	options.Retention = cmp.Or(options.Retention, defaultRetention)
	options.Logger = cmp.Or(options.Logger, slog.Default())

	s := &Server{options: options}
	if err := s.start(ctx); err != nil {
		_ = s.Close() // the first error is the cause
		return nil, err
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) error {
	// Ports come first, so that a taken one is reported before anything is made.
	port, err := s.listen(s.options.Port, "Temporal", "--temporal-port")
	if err != nil {
		return err
	}
	s.address = port.Addr().String()
	var uiPort net.Listener
	if s.options.UIPort != 0 {
		if uiPort, err = s.listen(max(s.options.UIPort, 0), "the Temporal web UI", "--ui-port"); err != nil {
			return err
		}
		s.uiURL = "http://" + uiPort.Addr().String()
	}

	db, err := openDatabase(s.options)
	if err != nil {
		return err
	}
	s.db = db
	s.onClose(db.close)

	s.network = newNetwork(port, s.options.AllowUsers)
	s.onClose(s.network.close)
	stop, err := startServices(db, s.network, s.options)
	if err != nil {
		return fmt.Errorf("start Temporal: %w", err)
	}
	s.onClose(stop)

	conn := s.network.dial(s.network.frontend)
	if err := s.awaitNamespace(ctx, workflowservice.NewWorkflowServiceClient(conn)); err != nil {
		return fmt.Errorf("start Temporal: namespace %q: %w", s.options.Namespace, err)
	}
	if uiPort != nil {
		ui, err := serveUI(uiPort, conn, s.options)
		if err != nil {
			return fmt.Errorf("start the Temporal web UI: %w", err)
		}
		s.onClose(ui.Close)
	}
	return nil
}

func (s *Server) listen(port int, user, flag string) (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(loopbackIP, strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("%s cannot use port %d (%w): stop the program that has it, or choose another with %s", user, port, errors.Unwrap(err), flag)
	}
	s.onClose(func() error {
		_ = listener.Close() // its server has closed it, if that ever started
		return nil
	})
	return listener, nil
}

// awaitNamespace returns once the namespace is served, with the asked retention.
func (s *Server) awaitNamespace(ctx context.Context, frontend workflowservice.WorkflowServiceClient) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	namespace, err := frontend.DescribeNamespace(ctx,
		&workflowservice.DescribeNamespaceRequest{Namespace: s.options.Namespace})
	if err != nil || namespace.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration() == s.options.Retention {
		return err
	}
	_, err = frontend.UpdateNamespace(ctx, &workflowservice.UpdateNamespaceRequest{
		Namespace: s.options.Namespace,
		Config:    &namespacepb.NamespaceConfig{WorkflowExecutionRetentionTtl: durationpb.New(s.options.Retention)},
	})
	return err
}

// Address is the host and port that other processes reach Temporal on.
func (s *Server) Address() string { return s.address }

// UIURL is the address of the web UI, or empty if there is none.
func (s *Server) UIURL() string { return s.uiURL }

// ClientOptions returns the fastest way for this process to reach the server.
// Add to its ConnectionOptions.DialOptions; do not replace them.
func (s *Server) ClientOptions() client.Options {
	return client.Options{
		HostPort:  s.address,
		Namespace: s.options.Namespace,
		Logger:    sdklog.NewStructuredLogger(s.options.Logger),
		ConnectionOptions: client.ConnectionOptions{
			DialOptions:     slices.Clone(s.network.frontend.dialOptions),
			GrpcCompression: &client.GrpcCompressionNone{},
		},
	}
}

// Close stops the server and releases its ports and files. Stop workers first.
// Calling it again does nothing.
func (s *Server) Close() error {
	s.closeOnce.Do(func() {
		for _, closer := range slices.Backward(s.closers) {
			s.closeErr = errors.Join(s.closeErr, closer())
		}
	})
	return s.closeErr
}

func (s *Server) onClose(closer func() error) { s.closers = append(s.closers, closer) }
