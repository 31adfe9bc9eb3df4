package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"net/textproto"
	"os"
	"strings"
	"sync/atomic"
)

// world is the services that the trip needs. They know nothing of agenttx.
type world struct {
	airline, hotel, museum *httptest.Server
	mailServer             net.Listener
}

// newWorld starts all but the museum, and puts the addresses where tools.yaml looks for them.
func newWorld(smtp string, out *log.Logger) (_ *world, err error) {
	w := &world{
		airline: httptest.NewServer(bookings("airline", "seat", out)),
		hotel:   httptest.NewServer(bookings("hotel", "room", out)),
		museum:  httptest.NewUnstartedServer(bookings("museum", "ticket", out)),
	}
	if smtp == "" {
		if w.mailServer, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return nil, err
		}
		smtp = w.mailServer.Addr().String()
		go printMail(w.mailServer, out)
	}
	return w, errors.Join(
		w.museum.Listener.Close(), // Its port now refuses connections.
		os.Setenv("AIRLINE_URL", w.airline.URL),
		os.Setenv("HOTEL_URL", w.hotel.URL),
		os.Setenv("MUSEUM_URL", "http://"+w.museum.Listener.Addr().String()),
		os.Setenv("SMTP_ADDRESS", smtp),
	)
}

func (w *world) openMuseum() error {
	listener, err := net.Listen("tcp", w.museum.Listener.Addr().String())
	if err == nil {
		w.museum.Listener = listener
		w.museum.Start()
	}
	return err
}

func (w *world) close() {
	w.airline.Close()
	w.hotel.Close()
	w.museum.Close()
	if w.mailServer != nil {
		w.mailServer.Close()
	}
}

func bookings(service, item string, out *log.Logger) http.Handler {
	var count atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("POST /bookings", func(w http.ResponseWriter, _ *http.Request) {
		id := fmt.Sprintf("%s-%d", item, count.Add(1))
		out.Printf("  %s: booked %s", service, id)
		fmt.Fprintf(w, `{"id": %q}`, id)
	})
	mux.HandleFunc("DELETE /bookings/{id}", func(_ http.ResponseWriter, r *http.Request) {
		out.Printf("  %s: cancelled %s", service, r.PathValue("id"))
	})
	return mux
}

// printMail speaks just enough SMTP to print each mail's subject.
func printMail(listener net.Listener, out *log.Logger) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		session := textproto.NewConn(conn)
		for reply := "220 ready"; session.PrintfLine("%s", reply) == nil; {
			command, err := session.ReadLine()
			if err != nil {
				break
			}
			reply = "250 ok"
			if strings.EqualFold(command, "QUIT") {
				reply = "221 bye"
			} else if strings.EqualFold(command, "DATA") && session.PrintfLine("354 go on") == nil {
				if message, err := mail.ReadMessage(session.DotReader()); err == nil {
					out.Printf("  mail server: %s", message.Header.Get("Subject"))
				}
			}
		}
		session.Close()
	}
}
