tools:
  - name: flight.book
    do:   {http: {method: POST, url: "http://127.0.0.1:8642/bookings"}}
    undo: {http: {method: DELETE, url: "http://127.0.0.1:8642/bookings/${result.id}"}}
