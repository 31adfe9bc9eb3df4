package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/mail"
	"os"
	"path/filepath"
)

const fullMailbox = "full@example.com"

// office stands in for a document service and a mail server. It knows nothing of agenttx.
type office struct {
	dir string
	out io.Writer
}

func (o office) check(email string) error {
	_, err := mail.ParseAddress(email)
	return err
}

// createFile picks the id, so nothing but its result can name the file.
func (o office) createFile(email string) (string, error) {
	id := "file-" + rand.Text()[:8]
	fmt.Fprintln(o.out, "  created", id)
	return id, os.WriteFile(filepath.Join(o.dir, id), []byte(email+"\n"), 0o600)
}

// deleteFile may be called again, as any undo may.
func (o office) deleteFile(id string) error {
	fmt.Fprintln(o.out, "  deleted", id)
	if err := os.Remove(filepath.Join(o.dir, id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (o office) sendMail(email, fileID string) error {
	if email == fullMailbox {
		fmt.Fprintln(o.out, "  the mail was refused")
		return errors.New("the mailbox is full")
	}
	fmt.Fprintln(o.out, "  mailed a link to", fileID)
	return nil
}
