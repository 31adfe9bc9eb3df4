//go:build unix

package dbtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/agenttx-go/agenttx/test/servers"
)

// Password is that of every role that a Server makes.
const Password = "s3cret-of-the-shop"

// Server is a PostgreSQL cluster of its own, in a temporary folder.
type Server struct {
	bin, dir, address string
	owner             *syscall.Credential
	process           *servers.Process
	// Two grants of one parameter collide.
	making sync.Mutex
	made   int
}

// StartPostgres finds the programs with pg_config.
func StartPostgres() (*Server, error) {
	bin, err := exec.Command("pg_config", "--bindir").Output()
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL is needed: %w", err)
	}
	s := &Server{bin: strings.TrimSpace(string(bin))}
	if s.dir, err = os.MkdirTemp("", "postgres"); err != nil {
		return nil, err
	}
	// PostgreSQL refuses to run as root.
	if nobody, err := user.Lookup("nobody"); err == nil && os.Geteuid() == 0 {
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		if err := os.Chown(s.dir, uid, gid); err != nil {
			return nil, err
		}
	}
	secret := filepath.Join(s.dir, "password")
	if err := os.WriteFile(secret, []byte(Password), 0o644); err != nil {
		return nil, err
	}
	if output, err := s.command("initdb", "-D", "data", "-U", "postgres", "-A", "scram-sha-256", "--pwfile", secret, "-E", "UTF8", "--locale", "C", "--no-sync").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, output)
	}
	if s.address, err = servers.FreeAddress(); err != nil {
		return nil, err
	}
	return s, s.Start()
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

// Start waits until it answers.
func (s *Server) Start() (err error) {
	host, port, _ := net.SplitHostPort(s.address)
	s.process, err = servers.Launch(s.command("postgres", "-D", "data", "-h", host, "-p", port, "-k", ""), filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	return s.process.Await(context.Background(), func([]byte) error { return s.Admin("postgres", "SELECT") })
}

// Kill ends each of its processes with SIGKILL.
func (s *Server) Kill() {
	_ = s.process.Process.Signal(syscall.SIGSTOP) // so that it starts no more
	children, _ := (&process.Process{Pid: int32(s.process.Process.Pid)}).Children()
	for _, child := range children {
		_ = child.Kill()
	}
	s.process.Kill()
}

// Close stops it and removes its data.
func (s *Server) Close() {
	s.process.Stop()
	_ = os.RemoveAll(s.dir)
}

// URL is that of a database for a role.
func (s *Server) URL(role, database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", role, Password, s.address, database)
}

// Admin runs statements as the superuser.
func (s *Server) Admin(database string, statements ...string) error {
	db, err := Open(s.URL("postgres", database))
	for _, statement := range statements {
		if err == nil {
			_, err = db.Exec(statement)
		}
	}
	return errors.Join(err, db.Close())
}

// New makes a database, and a role of the same name that owns it and is no superuser.
func (s *Server) New() (db *DB, name string, err error) {
	s.making.Lock()
	defer s.making.Unlock()
	s.made++
	name = fmt.Sprintf("shop%d", s.made)
	err = s.Admin("postgres", fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", name, Password), "CREATE DATABASE "+name+" OWNER "+name,
		"GRANT SET ON PARAMETER session_replication_role TO "+name)
	if err == nil {
		db, err = Open(s.URL(name, name))
	}
	return db, name, err
}
