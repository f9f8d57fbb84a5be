# Who sells in one category, in three states.
name: q3
params:
  data: ~
  output: ~
steps:
  - read_json: ${data}/person
  - name: locals
    filter: state in ('or', 'id', 'ca')
  - read_json: ${data}/auction
  - filter: category = 10
  - join: { table: locals, keys: { seller: id }, fields: [name, city, state] }
  - select: [name, city, state, id]
  - write_csv: ${output}
