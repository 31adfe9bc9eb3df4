// Command airline is a booking service for trying tools on. It prints what it is asked to do.
package main

import (
	"cmp"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"sync/atomic"
)

func main() {
	listener, err := net.Listen("tcp", cmp.Or(os.Getenv("AIRLINE_ADDR"), "127.0.0.1:8642"))
	if err != nil {
		log.Fatalf("%v; set AIRLINE_ADDR to another address", err)
	}
	var bookings atomic.Int64
	http.HandleFunc("POST /bookings", func(w http.ResponseWriter, _ *http.Request) {
		id := bookings.Add(1)
		fmt.Printf("booked \"%d\"\n", id)
		_, _ = fmt.Fprintf(w, `{"id": %d}`, id)
	})
	http.HandleFunc("DELETE /bookings/{id}", func(_ http.ResponseWriter, r *http.Request) {
		fmt.Printf("cancelled %q\n", r.PathValue("id"))
	})
	fmt.Println("The airline is ready at", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}
