# The MCP memory server, with an undo for every change.
#
#   MEMORY_FILE_PATH=$PWD/memory.jsonl agenttx serve --tools-file examples/mcp/memory.yaml
#
# The server skips what it already has and answers with only what it added. So
# those undos are built from the result: built from the arguments, they would
# delete what was there before. What an undo puts back goes last in its list.
#
# The server shows no relation whose two ends are both missing. Such a relation
# goes, and does not come back, when a name of its is deleted or its creation undone.
mcpServers:
  memory:
    command: npx
    args: [-y, "@modelcontextprotocol/server-memory@2026.8.31"]
    env: {MEMORY_FILE_PATH: "${env.MEMORY_FILE_PATH}"}

tools:
  - {name: memory.read_graph, read_only: true, do: {mcp: {server: memory, tool: read_graph}}}
  - {name: memory.search_nodes, read_only: true, do: {mcp: {server: memory, tool: search_nodes}}}
  - {name: memory.open_nodes, read_only: true, do: {mcp: {server: memory, tool: open_nodes}}}

  # Deleting an entity takes its observations and relations with it, whoever added
  # them. The server ignores the argument "unchanged", but since the undo names
  # ${before}, the node runs it only if the entities are as the step left them.
  - name: memory.create_entities
    before: {mcp: {server: memory, tool: open_nodes, arguments: {names: "${args.entities.*.name}"}, unordered: true}}
    do: {mcp: {server: memory, tool: create_entities}}
    undo: {mcp: {server: memory, tool: delete_entities, arguments: {entityNames: "${result.entities.*.name}", unchanged: "${before}"}}}

  - name: memory.create_relations
    do: {mcp: {server: memory, tool: create_relations}}
    undo: {mcp: {server: memory, tool: delete_relations, arguments: {relations: "${result.relations}"}}}

  - name: memory.add_observations
    description: Add observations to one entity.
    input_schema: &observations
      type: object
      required: [entityName, observations]
      properties:
        entityName: {type: string}
        observations: {type: array, items: {type: string}}
    do:
      mcp:
        server: memory
        tool: add_observations
        arguments: {observations: [{entityName: "${args.entityName}", contents: "${args.observations}"}]}
    undo:
      mcp:
        server: memory
        tool: delete_observations
        arguments: {deletions: [{entityName: "${args.entityName}", observations: "${result.results.0.addedObservations}"}]}

  - name: memory.delete_observations
    description: Delete observations from one entity.
    input_schema: *observations
    before:
      mcp:
        server: memory
        tool: open_nodes
        arguments: {names: ["${args.entityName}"]}
        # The undo adds back just what the step deletes, whatever becomes of the others.
        only: {entities.0.observations: "${args.observations}"}
        unordered: true
      outcomes: &must-exist [{match: {entities: []}, is: refused}]
    do: {mcp: {server: memory, tool: delete_observations, arguments: {deletions: ["${args}"]}}}
    undo:
      mcp:
        server: memory
        tool: add_observations
        arguments: {observations: [{entityName: "${args.entityName}", contents: "${before.entities.0.observations}"}]}

  - name: memory.delete_relation
    description: Delete one relation.
    input_schema:
      type: object
      required: [from, to, relationType]
      properties: {from: {type: string}, to: {type: string}, relationType: {type: string}}
    before:
      mcp:
        server: memory
        tool: open_nodes
        arguments: {names: ["${args.from}", "${args.to}"]}
        only: {relations: [{from: "${args.from}", to: "${args.to}", relationType: "${args.relationType}"}]}
      outcomes: *must-exist
    do: {mcp: {server: memory, tool: delete_relations, arguments: {relations: ["${args}"]}}}
    undo: {mcp: {server: memory, tool: create_relations, arguments: {relations: "${before.relations}"}}}

  # One call cannot bring back both entities and relations, so an entity that
  # has relations is refused. The server skips a name that is taken and reports no
  # error. With one entity to a step, its empty answer shows that nothing came back.
  - name: memory.delete_entities
    description: Delete one entity that has no relations. Delete its relations first.
    input_schema:
      type: object
      required: [entityNames]
      properties:
        entityNames: {type: array, items: {type: string}, maxItems: 1}
    before:
      mcp: {server: memory, tool: open_nodes, arguments: {names: "${args.entityNames}"}}
      outcomes:
        - {match: {entities: []}, is: refused}
        - {match: {relations: []}, is: ok}
        - {contains: '"relations"', is: refused}
    do: {mcp: {server: memory, tool: delete_entities}}
    undo:
      mcp: {server: memory, tool: create_entities, arguments: {entities: "${before.entities}"}}
      outcomes: [{match: {entities: []}, is: refused}]

hints:
  - pattern: '^\{"entities":\[\],'
    category: missing_record
    hint: No entity has that name. Look it up with memory.search_nodes.
  - pattern: '^\{"entities":\[\{'
    category: foreign_key_violation
    hint: The entity still has relations. Delete them first with memory.delete_relation.
