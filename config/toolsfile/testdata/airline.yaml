tools:
  - name: flight.search
    read_only: true
    do: {http: {url: "https://air.example.com/flights"}}
  - name: flight.book
    do:   {http: {method: POST, url: "https://air.example.com/bookings"}}
    undo: {http: {method: DELETE, url: "https://air.example.com/bookings/${result.id}"}}
