tools:
  - name: flight.book
    idempotnet: true
    do:   {http: {method: POST, url: "https://air.example.com/bookings"}}
    undo: {http: {method: DELETE, url: "https://air.example.com/bookings/${reslut.id}"}}
