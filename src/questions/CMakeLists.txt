opscope_layer(questions USES report LIBRARIES fmt)
opscope_seldom_hot(opscope_questions)
