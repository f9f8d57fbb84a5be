# Bids in a range of prices, with their time of day and a count of letters.
name: q14
params:
  data: ~
  output: ~
steps:
  - read_json: ${data}/bid
  - compute: { price: "0.908::decimal(4, 3) * price" }
  - filter: price > 1000000 and price < 50000000
  - compute:
      hour: extract(hour from from_unix_millis(date_time))
      time_of_day: >
        case when hour between 8 and 18 then 'dayTime'
             when hour <= 6 or hour >= 20 then 'nightTime'
             else 'otherTime' end
      letters: length(extra) - length(replace(extra, 'c', ''))
  - select: [auction, bidder, price, time_of_day, date_time, extra, letters]
  - write_csv: ${output}
