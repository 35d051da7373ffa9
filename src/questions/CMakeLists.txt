opscope_layer(questions USES report LIBRARIES fmt)
opscope_seldom_hot(opscope_questions)
opscope_join_folders(opscope_questions questions lines memory ops stages steps tasks)
opscope_join_folders(opscope_questions summary path ranks requests roofline whatif)
