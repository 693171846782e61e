# Keep jobs off nodes that deployer has closed
# Deploy jobs may displace a best-effort one: deployer cleans in between.
my $deployer_usable = grep(/^deploy(=|$)/, @{$type_list}) ? "'NO', 'BESTEFFORT'" : "'NO'";
$jobproperties_applied_after_validation .= " AND " if ($jobproperties_applied_after_validation ne "");
$jobproperties_applied_after_validation .= "COALESCE(deployer_closed, 'NO') IN ($deployer_usable)";
