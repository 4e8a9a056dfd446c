stridewise_test(chat stridewise_chat)
