# The id of each bid's channel, from its name or its address.
name: q21
params:
  data: ~
  output: ~
steps:
  - read_json: ${data}/bid
  - extract: { field: url, pattern: "(?:&|^)channel_id=([^&]*)", into: [in_url] }
  - compute:
      channel_id: >
        case lower(channel) when 'apple' then '0' when 'google' then '1'
                            when 'facebook' then '2' when 'baidu' then '3' else in_url end
  - filter: channel_id is not null
  - select: [auction, bidder, price, channel, channel_id]
  - write_csv: ${output}
