<sharedobjects>
  <connection><name>shared</name><type>SQLITE</type><database>test.db</database></connection>
</sharedobjects>
