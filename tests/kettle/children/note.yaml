# Adds a line to notes.txt, by which the cases of jobs show what has run.
params: { text: ~ }
steps:
  - rows: { values: [{ text: "${text}" }], fields: { text: string } }
  - write_csv: { path: notes.txt, header: false, file: { append: true } }
