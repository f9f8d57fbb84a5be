# The folders in each bid's address.
name: q22
params:
  data: ~
  output: ~
steps:
  - read_json: ${data}/bid
  - compute:
      dir1: split_part(url, '/', 4)
      dir2: split_part(url, '/', 5)
      dir3: split_part(url, '/', 6)
  - select: [auction, bidder, price, channel, dir1, dir2, dir3]
  - write_csv: ${output}
