<Data>
<Node><name>n1.example.org</name><state>job-exclusive</state><np>4</np></Node>
<Node><name>n2.example.org</name><state>offline,job-exclusive</state><np>4</np><note>deployer: in use or not yet clean</note></Node>
<Node><name>n3</name><state>offline</state><np>4</np><note>bad fan</note></Node>
<Node><name>n4</name><state>down,offline</state><np>4</np></Node>
</Data>
