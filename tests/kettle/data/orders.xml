<?xml version="1.0" encoding="UTF-8"?>
<!-- Two orders. -->
<orders xmlns:x="urn:x" day="2026-01-31">
  <price sku="a">2.5</price>
  <price sku="b">4</price>
  <order id="1" sku="b"><x:note>other</x:note><note> first </note><note>second</note><qty>3</qty></order>
  <order id="2" sku="a"><qty>2</qty></order>
</orders>
