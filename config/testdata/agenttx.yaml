retention: 720h
max-local-depth: 4
