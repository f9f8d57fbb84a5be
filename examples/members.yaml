# Cleans a messy spreadsheet into a database. From the repository's root:
#
#     samovar run examples/members.yaml
#
# It fills the table `members` in members.db, and prints why two rows were left out. With
# `--param database=postgres://…` it loads PostgreSQL instead. The data is made up.
name: members
params:
  sheet: examples/data/members.xlsx
  database: sqlite:members.db
steps:
  - name: sheet
    read_excel:
      path: ${sheet}
      skip: 3 # a title
      # Undeclared, a column with one odd cell is text. Declared, that cell's row is rejected.
      fields: { Member No.: integer, Joined: date }
  - name: named
    select:
      rename: { Member No.: id, Full Name: name, E-mail: email, Joined: joined, Paid?: paid }
      drop: [Region, Postcode]
  - name: clean
    compute:
      name: initcap(regexp_replace(trim(name), ' +', ' ', 'g'))
      email: nullif(lower(trim(email)), 'n/a')
      fee: cast(nullif(replace("Fee (EUR)", '€', ''), 'n/a') as decimal(10, 2))
  - name: load
    write_table:
      url: ${database}
      table: members
      create: true
      action: upsert # of two rows for one member, the later one stays
      keys: [id]
      fields: [name, email, joined, fee, paid]

  # Each step rejects rows with its own fields, so they are cut to the same one before they meet.
  - { name: unread, from: sheet.errors, select: [error_description] }
  - { name: unclean, from: clean.errors, select: [error_description] }
  - { name: refused, from: load.errors, select: [error_description] }
  - name: rejects
    from: [unread, unclean, refused]
    write_csv: "-"
