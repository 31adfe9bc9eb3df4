package smtptool_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/textproto"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/smtptool"
)

func ExampleNew() {
	send, err := smtptool.New(smtptool.Server{Address: startMailServer(), From: "agent@example.com"})
	if err != nil {
		log.Fatal(err)
	}
	mail := &tools.Tool{Name: "mail.send", Kind: tools.Deferred, Do: send}

	// A node that is given the tool makes this call, after the commit.
	call := tools.Call{Key: "k1", Args: []byte(`{"to": "ann@example.com", "subject": "Booked", "text": "Seat 4A"}`)}
	fmt.Println(mail.Do.Run(context.Background(), call).Outcome)
	// Output:
	// RCPT TO:<ann@example.com>
	// ok
}

// startMailServer takes one mail, and prints its recipients.
func startMailServer() (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		defer listener.Close()
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		talk := textproto.NewConn(conn)
		_ = talk.PrintfLine("220 hello")
		for line, err := talk.ReadLine(); err == nil && line != "QUIT"; line, err = talk.ReadLine() {
			if strings.HasPrefix(line, "RCPT") {
				fmt.Println(line)
			} else if line == "DATA" {
				_ = talk.PrintfLine("354 go on")
				_, _ = talk.ReadDotBytes()
			}
			_ = talk.PrintfLine("250 ok")
		}
	}()
	return listener.Addr().String()
}
