# The MCP filesystem server, with an undo for every change.
#
#   FILES_ROOT=$PWD/notes agenttx serve --tools-file examples/mcp/filesystem.yaml
#
# The server cannot delete, so a new file or folder could not be taken back and
# these tools make none. Values from the environment are masked in results: put
# the folder itself in place of the variable if agents should see full paths.
mcpServers:
  files:
    command: npx
    args: [-y, "@modelcontextprotocol/server-filesystem@2026.8.31", "${env.FILES_ROOT}"]

tools:
  - {name: files.read_text_file, read_only: true, do: {mcp: {server: files, tool: read_text_file}}}
  - {name: files.list_directory, read_only: true, do: {mcp: {server: files, tool: list_directory}}}
  - {name: files.directory_tree, read_only: true, do: {mcp: {server: files, tool: directory_tree}}}
  - {name: files.get_file_info, read_only: true, do: {mcp: {server: files, tool: get_file_info}}}

  # The node reads the file again before the undo. If someone has changed it since, it stays as it is.
  - name: files.write_file
    description: Replace the whole text of a file that exists.
    input_schema:
      type: object
      required: [path, content]
      properties:
        path: {type: string}
        # U+FFFD would make the file look as if it were not UTF-8, and so hold up the undo.
        content: &text {type: string, pattern: '^[^\uFFFD]*$'}
    before:
      mcp: &read {server: files, tool: read_text_file, arguments: {path: "${args.path}"}}
      outcomes:
        # Bytes that are not UTF-8 are read as U+FFFD and could not be put back.
        - &not-utf8 {contains: "\uFFFD", is: refused}
    do: {mcp: {server: files, tool: write_file}}
    undo: &write-back
      mcp: {server: files, tool: write_file, arguments: {path: "${args.path}", content: "${before.content}"}}

  - name: files.edit_file
    description: Replace pieces of a text file, and show the difference. For a file with CRLF line ends, use files.write_file.
    input_schema:
      type: object
      required: [path, edits]
      properties:
        path: {type: string}
        edits:
          type: array
          items: {type: object, required: [oldText, newText], properties: {oldText: {type: string}, newText: *text}}
        dryRun: {type: boolean, description: Only show the difference.}
    before:
      mcp: *read
      outcomes:
        - *not-utf8
        # The server would turn every CRLF of the file into LF.
        - {contains: '\r\n', is: refused}
    do: {mcp: {server: files, tool: edit_file}}
    undo: *write-back

  # The server never moves onto something that exists. If something is at the
  # old place when the undo runs, the move stays as residue for a person to judge.
  - name: files.move_file
    before: {mcp: {server: files, tool: get_file_info, arguments: {path: "${args.source}"}}}
    do: {mcp: {server: files, tool: move_file}}
    undo: {mcp: {server: files, tool: move_file, arguments: {source: "${args.destination}", destination: "${args.source}"}}}

hints:
  # The usual advice is to create the file, which these tools cannot do.
  - pattern: '^(?:Error: )?(?:ENOENT: no such file or directory, \w+ ''|Parent directory does not exist: )(?P<value>[^'']+)'
    category: file_not_found
    hint: "Not found: ${value}. These tools make no new file or folder. Choose a path that files.list_directory shows, or ask a person to create it."
  - pattern: '(?s)^\{"content":".*\x{FFFD}'
    category: invalid_value
    hint: The file is not UTF-8 text, so a change to it could not be undone. Leave it alone.
  - pattern: '(?s)^\{"content":".*\\r\\n'
    category: invalid_value
    hint: The file has CRLF line ends, and an edit would change them all. Use files.write_file, and keep them.
