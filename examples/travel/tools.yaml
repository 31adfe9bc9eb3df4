tools:
  - name: flight.book
    description: Book a seat.
    input_schema: {type: object, required: [flight]}
    do: {http: {method: POST, url: "${env.AIRLINE_URL}/bookings"}}
    undo: {http: {method: DELETE, url: "${env.AIRLINE_URL}/bookings/${result.id}"}}

  - name: hotel.book
    description: Book a room.
    input_schema: {type: object, required: [city, nights]}
    do: {http: {method: POST, url: "${env.HOTEL_URL}/bookings"}}
    undo: {http: {method: DELETE, url: "${env.HOTEL_URL}/bookings/${result.id}"}}

  - name: museum.book
    description: Buy a ticket.
    do: {http: {method: POST, url: "${env.MUSEUM_URL}/bookings"}}
    undo: {http: {method: DELETE, url: "${env.MUSEUM_URL}/bookings/${result.id}"}}

channels:
  email: {smtp: {address: "${env.SMTP_ADDRESS}", from: trips@example.com}}
