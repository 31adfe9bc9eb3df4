package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// process is the job, running in another copy of this program.
type process struct {
	*exec.Cmd
	// input ends the job's pause when it is closed.
	input  io.Closer
	output *bufio.Scanner
	// analysed has the documents that it has said it analysed.
	analysed []string
}

func (j job) start(ctx context.Context) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &process{Cmd: exec.CommandContext(ctx, self, "-id", j.id, "-address", j.address,
		"-documents", fmt.Sprint(j.documents), "-pause-after", fmt.Sprint(j.pauseAfter))}
	p.Stderr = os.Stderr
	if p.input, err = p.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := p.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.output = bufio.NewScanner(output)
	return p, p.Start()
}

// until reads the job's output up to the line that starts with word, and returns that line.
func (p *process) until(word string) (string, error) {
	for p.output.Scan() {
		line := p.output.Text()
		if document, ok := strings.CutPrefix(line, "analysing "); ok {
			p.analysed = append(p.analysed, document)
		}
		if strings.HasPrefix(line, word) {
			return line, nil
		}
	}
	return "", fmt.Errorf("the job ended before it said %q", word)
}
