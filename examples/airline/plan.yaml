steps:
  - {tool_name: flight.book, arguments: {flight: LH400}}
  - {tool_name: kv.get, arguments: {key: credit-card}}  # fails: there is none
commit: true
