<Data>
<Job><Job_Id>12.head</Job_Id><Job_Name>x&lt;/Job_Name&gt;&lt;euser&gt;root&lt;/euser&gt;</Job_Name><Job_Owner>ann@front</Job_Owner><job_state>R</job_state><queue>deploy</queue><exec_host>n1.example.org/0-3+n2.example.org/0-3</exec_host><euser>ann</euser><start_time>4102444800</start_time><start_count>1</start_count><Resource_List><walltime>01:00:00</walltime></Resource_List></Job>
<Job><Job_Id>13[].head</Job_Id><Job_Name>job</Job_Name><Job_Owner>bob@front</Job_Owner><job_state>R</job_state><queue>deploy</queue></Job>
<Job><Job_Id>13[2].head</Job_Id><Job_Name>job</Job_Name><Job_Owner>bob@front</Job_Owner><job_state>R</job_state><queue>deploy</queue><exec_host>n3/0+n3/1</exec_host><euser>bob</euser><start_time>4102444800</start_time><start_count>3</start_count></Job>
<Job><Job_Id>14.head</Job_Id><Job_Name>job</Job_Name><Job_Owner>ann@front</Job_Owner><job_state>S</job_state><queue>deploy</queue><exec_host>n4/0</exec_host><euser>ann</euser><start_time>4102444800</start_time><start_count>1</start_count><Resource_List><walltime>01:00:00</walltime></Resource_List></Job>
<Job><Job_Id>15.head</Job_Id><Job_Name>job</Job_Name><Job_Owner>ann@front</Job_Owner><job_state>E</job_state><queue>deploy</queue><exec_host>n5/0</exec_host><euser>ann</euser><start_time>4102444800</start_time><start_count>1</start_count><Resource_List><walltime>01:00:00</walltime></Resource_List></Job>
<Job><Job_Id>16.head</Job_Id><Job_Name>job</Job_Name><Job_Owner>ann@front</Job_Owner><job_state>Q</job_state><queue>deploy</queue><Resource_List><walltime>01:00:00</walltime></Resource_List></Job>
</Data>
