# The bids on a few auctions.
name: q2
params:
  data: ~
  output: ~
steps:
  - read_json: ${data}/bid
  - filter: auction % 123 = 0
  - select: [auction, price]
  - write_csv: ${output}
